"""Fitting both stages, so that the second learns from candidates that hold no hindsight."""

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
    VECTORS_KNOW_THE_LOG,
    EvaluationResult,
    Hook,
    RunState,
    epochs_without_validation,
    fitter_for,
)
from graphrec.training.reranker import CandidateLists, RerankerTrainer

logger = logging.getLogger("graphrec")

HELD_OUT_EVENTS = 30_000
JUDGING_USERS = 8  # one in so many is kept from the re-ranker too, to measure the whole


class PipelineFitter:
    """The retrievers are fitted twice.

    First without the users' latest events: those pick the number of epochs, and the re-ranker
    learns to find them among the candidates. Then on everything, to answer.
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
        given = self.config.training.epochs if latest else epochs_without_validation(self.config)
        config, is_leaky = self.config, embedding_recipe(self.config).has_seen(self.log, earlier)
        if is_leaky:  # the re-ranker would learn to trust vectors that know its answers
            logger.warning(VECTORS_KNOW_THE_LOG)
            plain = resolve(model=config.model.name, embedding="plain").embedding
            config, given = (
                config.model_copy(update={"embedding": plain}),
                epochs_without_validation(config),
            )
        first = replace(self.data, log=earlier, config=config)
        first_fit, epochs = self._parts(
            first, dict.fromkeys(self.recipe.parts, given), latest, hooks
        )
        reranker, peak = self._reranker(first_fit, latest)
        del first_fit
        self.fitted = self._parts(self.data, epochs, None)[0] | prefixed("reranker", reranker)
        score = None if is_leaky else peak.validation
        if validation is not None:
            model = self.recipe.open(self.fitted, self.config.device)
            score = validation_ndcg(model, self.log, validation)
        return EvaluationResult(max(each or 0 for each in epochs.values()), peak.loss, score)

    def arrays(self) -> Arrays:
        return self.fitted

    def _parts(
        self,
        data: TrainingData,
        epochs: Mapping[str, float | None],
        validation: HeldOut | None,
        hooks: Sequence[Hook] = (),
    ) -> tuple[Arrays, dict[str, float | None]]:
        arrays, peaks = {"counts": data.popularity}, {}
        for name, config in self.recipe.part_configs(data.config).items():
            config = config.with_values({"training.epochs": epochs[name]})
            fitter = fitter_for(replace(data, config=config), self.run)
            stops_early = validation and not epochs[name] and model_recipe(config).learns
            peak = fitter.fit(validation, hooks) if stops_early else fitter.fit()
            peaks[name] = peak.epoch or None
            arrays |= prefixed(f"parts.{name}", fitter.arrays())
        return arrays, peaks

    def _reranker(self, parts: Arrays, latest: HeldOut) -> tuple[Arrays, EvaluationResult]:
        stage, events = self.recipe.candidate_generator(parts, self.config.device), latest.examples
        judging = np.unique(latest.users, return_inverse=True)[1] % JUDGING_USERS == 1
        repeats = self.log.repeats_are_common
        lists = CandidateLists.of(stage, events[~judging], repeats)
        if len(lists.targets):
            found = len(lists.targets) / lists.events
            logger.info(f"The candidates held the next item after {found:.0%} of histories.")
        else:
            logger.warning("too few events to train the re-ranker on; it blends its inputs evenly")
        trainer = RerankerTrainer(lists, self.recipe, self.data, self.run)
        peak = trainer.fit(
            CandidateLists.of(stage, events[judging], repeats) if judging.any() else None
        )
        return weights_of(trainer.network), peak
