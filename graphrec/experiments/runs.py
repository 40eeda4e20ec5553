"""Training one model with one seed, scoring it on test, and caching the result on disk."""

import json
import logging
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from graphrec.config import FILE_GROUPS, Config
from graphrec.data.splits import Split, with_fewer_users
from graphrec.errors import GraphrecError
from graphrec.evaluation.evaluator import OF_PROBABILITIES, evaluate
from graphrec.evaluation.retrieval import CUTOFFS, Rankings, rank_events, ranking_metrics
from graphrec.experiments.code_digest import code_digest
from graphrec.files import checksum, replacing
from graphrec.models.recipes import AUC, TrainingData
from graphrec.models.resolve import embedding_recipe, model_recipe, title_of
from graphrec.recall.arrays import Arrays, prefixed, under
from graphrec.training.fitting import fitter_for

logger = logging.getLogger("graphrec")


MAX_DETAILED_ITEMS = 50_000


@dataclass(frozen=True, eq=False)
class Task:
    """A config to train on a `share` of the users. `detailed` asks for a report's diagnostics."""

    config: Config
    share: float = 1.0
    detailed: bool = False

    @property
    def identity(self) -> str:
        """A key that is equal for tasks that train the same model."""
        return f"{self.share:g} {self.config.model_dump_json(exclude={*FILE_GROUPS, 'device'})}"

    @property
    def name(self) -> str:
        on = f", on {self.share:.0%} of users" * (self.share < 1)
        return f"{title_of(self.config)}, seed {self.config.seed}{on}"


@dataclass(frozen=True, eq=False)
class Run:
    """The result of training one model and scoring it on test.

    Attributes:
        scores: [rows, candidates] scores of the test rows and their negatives.
        rankings: the test events' ranks in the whole catalogue, if they were asked for.
        validation: the value of `metric` on the validation events.
        details: diagnostics for a report, such as loss curves. Empty unless the task was detailed.
    """

    scores: np.ndarray
    rankings: Rankings | None
    metric: str
    validation: float
    epochs: float
    seconds: float
    details: Arrays

    def metrics(self, parts: Split) -> dict[str, float]:
        metrics = evaluate(parts.test.pairs, self.scores)
        if self.metric != AUC:
            for metric in OF_PROBABILITIES:  # a retriever's scores are not the odds of a click
                del metrics[metric.__name__]
        if self.rankings:
            metrics |= ranking_metrics(parts.train, parts.test.events, self.rankings)
        return metrics


def run(
    parts: Split, config: Config, catalogue: bool, share: float = 1.0, detailed: bool = False
) -> Run:
    """Fit on a `share` of the training users, stop on validation, and score the test rows.

    `catalogue` also ranks test events against all items, and `detailed` collects diagnostics.
    """
    started, diagnostics = time.perf_counter(), Arrays()
    data = TrainingData(parts.train, config)
    fitter = fitter_for(TrainingData(with_fewer_users(parts.train, share), config))
    if detailed:
        # They need torch.
        from graphrec.experiments.diagnostics import LossCurves, weight_diagnostics

        best = fitter.fit(parts.validation, [curves := LossCurves(fitter, parts)])
        started += curves.seconds
    else:
        best = fitter.fit(parts.validation)
    model = (recipe := model_recipe(config)).open(fitter.arrays(), config.device)
    seconds = time.perf_counter() - started
    if detailed:
        diagnostics = {"curves": np.reshape(curves.points, (-1, 3)), **weight_diagnostics(fitter)}
        if model.vectors is not None:
            counts = parts.train.item_counts
            kept = min(MAX_DETAILED_ITEMS, (counts > 0).sum())
            items = np.argsort(-counts, kind="stable")[:kept]
            diagnostics |= {"items": items, "vectors": model.vectors[items]}
    scores = model.predict(parts.test.pairs.examples)
    events = parts.test.events.examples
    rankings = rank_events(model, data, events, max(CUTOFFS)) if catalogue else None
    assert best.validation is not None
    return Run(scores, rankings, recipe.metric, best.validation, best.epoch, seconds, diagnostics)


@dataclass(frozen=True)
class RunCache:
    """Finished runs on disk, one file each, named by a hash of the events, settings and code."""

    folder: Path
    scope: str  # a digest of the log, and of what is measured

    def get(self, task: Task) -> Run | None:
        """Return the cached run, or None if it is absent, unreadable or not detailed enough."""
        try:
            with safe_open(self._path(task), "numpy") as file:
                arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
                facts = json.loads(file.metadata()["facts"])
        except (OSError, SafetensorError):
            return None
        rankings, details = under("rankings", arrays), under("details", arrays)
        if task.detailed and not details:
            return None
        ranked = Rankings(**rankings) if rankings else None
        return Run(arrays["scores"], ranked, **facts, details=details)

    def put(self, task: Task, finished: Run) -> None:
        facts = dict(vars(finished))
        rankings = facts.pop("rankings")
        arrays = {"scores": facts.pop("scores"), **prefixed("details", facts.pop("details"))}
        arrays |= prefixed("rankings", vars(rankings) if rankings else {})
        try:
            with replacing(self._path(task)) as partial:
                partial.write_bytes(save(arrays, {"facts": json.dumps(facts)}))
        except (OSError, GraphrecError) as error:
            logger.warning(f"this run cannot be kept for later: {error}")

    def _path(self, task: Task) -> Path:
        config = task.config
        key = f"{self.scope} {task.identity}"
        if model_recipe(config).learns:
            from graphrec.nn.devices import pick_device  # the other models need no torch

            key += pick_device("auto").type if config.device == "auto" else config.device
        key += " ".join(map(checksum, embedding_recipe(config).files())) + code_digest()
        return self.folder.expanduser() / f"{xxhash.xxh3_128_hexdigest(key.encode())}.safetensors"
