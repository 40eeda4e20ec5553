"""Fitting a two-stage pipeline, whose re-ranker trains on events that the retrievers never saw."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from graphrec.data.splits import HeldOut, hold_out_latest
from graphrec.evaluation.retrieval import validation_ndcg
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import embedding_recipe, model_recipe, resolve
from graphrec.models.retrievers.pipeline import PipelineRecipe
from graphrec.nn.weights import weights_of
from graphrec.recall.arrays import Arrays, prefixed
from graphrec.training.fitting import (
    LEAKY_VECTORS_WARNING,
    EvaluationResult,
    Hook,
    RunState,
    epochs_without_validation,
    fitter_for,
)
from graphrec.training.reranker import CandidateLists, RerankerTrainer

logger = logging.getLogger("graphrec")

HELD_OUT_EVENTS = 30_000
VALIDATION_STRIDE = 8  # one held-out user in 8 validates the re-ranker and does not train it


class PipelineFitter:
    """Fits a pipeline's retrievers twice, and its re-ranker in between.

    The first fit leaves out the users' latest events. Those events pick each retriever's number of
    epochs, and the re-ranker learns to find them among the candidates. The second fit uses every
    event, and is the one that is saved.
    """

    def __init__(self, data: TrainingData, run: RunState) -> None:
        recipe = model_recipe(data.config)
        assert isinstance(recipe, PipelineRecipe)
        self.data, self.log, self.config, self.recipe = data, data.log, data.config, recipe
        self.run, self.fitted = run, Arrays()

    def fit(
        self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()
    ) -> EvaluationResult:
        earlier, latest = hold_out_latest(self.log, HELD_OUT_EVENTS)
        fixed = self.config.training.epochs if latest else epochs_without_validation(self.config)
        config = self.config
        is_leaky = embedding_recipe(self.config).leaks_held_out(self.log, earlier)
        if is_leaky:  # the re-ranker would learn to trust vectors that know its answers
            logger.warning(LEAKY_VECTORS_WARNING)
            plain = resolve(model=config.model.name, embedding="plain").embedding
            fixed = epochs_without_validation(config)
            config = config.model_copy(update={"embedding": plain})
        first = replace(self.data, log=earlier, config=config)
        fixed_epochs = dict.fromkeys(self.recipe.parts, fixed)
        first_fit, epochs = self._fit_parts(first, fixed_epochs, latest, hooks)
        reranker, result = self._fit_reranker(first_fit, latest)
        del first_fit
        self.fitted = self._fit_parts(self.data, epochs, None)[0] | prefixed("reranker", reranker)
        score = None if is_leaky else result.validation
        if validation is not None:
            model = self.recipe.open(self.fitted, self.config.device)
            score = validation_ndcg(model, self.data, validation)
        return EvaluationResult(max(each or 0 for each in epochs.values()), result.loss, score)

    def arrays(self) -> Arrays:
        return self.fitted

    def _fit_parts(
        self,
        data: TrainingData,
        epochs: Mapping[str, float | None],
        validation: HeldOut | None,
        hooks: Sequence[Hook] = (),
    ) -> tuple[Arrays, dict[str, float | None]]:
        """Fit each retriever, and return the arrays of all and the epochs that each trained for.

        A trainable retriever whose entry in `epochs` is None stops early on `validation`.
        """
        arrays, trained_epochs = {"counts": data.popularity}, {}
        for name, config in self.recipe.part_configs(data.config).items():
            config = config.with_values({"training.epochs": epochs[name]})
            fitter = fitter_for(replace(data, config=config), self.run)
            stops_early = validation and not epochs[name] and model_recipe(config).learns
            result = fitter.fit(validation, hooks) if stops_early else fitter.fit()
            trained_epochs[name] = result.epoch or None
            arrays |= prefixed(f"parts.{name}", fitter.arrays())
        return arrays, trained_epochs

    def _fit_reranker(self, parts: Arrays, latest: HeldOut) -> tuple[Arrays, EvaluationResult]:
        """Train the re-ranker on the candidates that the retrievers in `parts` give for `latest`.

        Returns its weights and its final evaluation result.
        """
        stage, events = self.recipe.candidate_generator(parts, self.config.device), latest.examples
        is_val = np.unique(latest.users, return_inverse=True)[1] % VALIDATION_STRIDE == 1
        repeats = self.log.repeats_are_common
        lists = CandidateLists.of(stage, events[~is_val], repeats)
        if len(lists.targets):
            found = len(lists.targets) / lists.events
            logger.info(f"The candidates held the next item after {found:.0%} of histories.")
        else:
            logger.warning("too few events to train the re-ranker on; it blends its inputs evenly")
        trainer = RerankerTrainer(lists, self.recipe, self.data, self.run)
        validates = len(lists.targets) > 0 and is_val.any()
        validation = CandidateLists.of(stage, events[is_val], repeats) if validates else None
        result = trainer.fit(validation)
        return weights_of(trainer.network), result
