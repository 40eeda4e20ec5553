"""Fit a changed log by warm-starting from the previous model and training briefly."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphrec.config import Config
from graphrec.data.fit_features import fit_features
from graphrec.data.interactions import Interactions
from graphrec.data.io.catalogue import titles_of
from graphrec.errors import GraphrecError
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.interest_graph import InterestGraph
from graphrec.incremental.graph_update import extended_graph, updated_graph
from graphrec.incremental.id_remap import IdRemap
from graphrec.incremental.selection import example_weights, new_rows
from graphrec.models.resolve import model_recipe
from graphrec.models.training_data import TrainingData
from graphrec.persistence.artifact import Artifact
from graphrec.persistence.migrations import POPULARITY
from graphrec.recall.arrays import Arrays, prefixed, under
from graphrec.training.fitting import fitter_for

# The smoothed graph of the embedding `res` is rebuilt once this share of the events has changed.
GRAPH_REBUILD_SHARE = 0.05


@dataclass(frozen=True)
class Refitted:
    artifact: Artifact
    graph_rows: int  # how many rows of the interest graph were counted again
    fine_tuned: bool


def refit(before: Artifact, logged: Interactions, config: Config, fine_tune: bool) -> Refitted:
    """Fit a model to a changed log, starting from the model `before`.

    `logged` has the rows as they were logged, before returns and new ratings are applied. Without
    `fine_tune`, weights are carried over and counts are redone, but no gradient step is taken.
    """
    if not len(log := logged.resolved()):
        raise GraphrecError("the update would leave the model with no events")
    log = fit_features(log, like=before.log.fitted) if before.log.fitted else log
    # Whether seen items are recommended was settled in training, and the weights depend on it.
    events = replace(log.collapsed(), trained_repeat_rate=before.summary.repeat_rate)
    former = before.log.collapsed()
    remap, counted = updated_graph(before.graph, former, before.config, events, config)
    rows = new_rows(former.rows, events.rows) & fine_tune
    positives = rows
    if events.rows.are_impressions:
        positives = new_rows(former.positives, events.positives) & fine_tune
    drift = before.summary.drift + max(int(positives.sum()), abs(len(log) - len(before.log)))
    rebuild = bool(rows.any() and drift >= GRAPH_REBUILD_SHARE * len(log))
    trained = remap.within(before.log.trained_items, log.trained_items)
    start = _WarmStart(remap, trained, rows, positives, rebuild)
    arrays, fine_tuned = start.fit(data := TrainingData(events, config), before.arrays)
    summary = replace(
        before.summary,
        latest_time=log.latest_time,
        updates=before.summary.updates + 1,
        drift=0 if rebuild else drift,
    )
    arrays = arrays | {POPULARITY: data.popularity}
    titles = titles_of(log.features.titles, log.items)
    artifact = Artifact(config, summary, log, remap.graph, arrays, titles, before.tombstones)
    return Refitted(artifact, counted, fine_tuned)


@dataclass(frozen=True, eq=False)
class _WarmStart:
    """Fits a model from the previous model's arrays.

    Attributes:
        remap: maps the old indices of all items to the new ones.
        trained: the same, for only the items that have their own embedding rows.
        new_rows: a mask of the log's rows to fine-tune on.
        new_positives: the same mask over its positives.
        rebuild: whether enough has changed to rebuild the embedding's graph, and to let old
            items' vectors move with it.
    """

    remap: IdRemap
    trained: IdRemap
    new_rows: np.ndarray
    new_positives: np.ndarray
    rebuild: bool

    def fit(self, data: TrainingData, former: Arrays) -> tuple[Arrays, bool]:
        """Return the new model's arrays, and whether it was fine-tuned on the new rows."""
        recipe = model_recipe(data.config)
        # A pipeline keeps its re-ranker, since the meaning of its features has not changed.
        if parts := recipe.part_configs(data.config):
            arrays = {"counts": data.popularity} | prefixed("reranker", under("reranker", former))
            learned = False
            for name, config in parts.items():
                prefix = f"parts.{name}"
                part, has_learned = self.fit(replace(data, config=config), under(prefix, former))
                arrays |= prefixed(prefix, part)
                learned = learned or has_learned
            return arrays, learned
        data = replace(data, cache=self._cache_from(former))
        if not recipe.learns:
            return fitter_for(data).arrays(), False
        from graphrec.incremental.warm_start import warm_start  # it needs torch

        weights = example_weights(data, self.new_rows, self.new_positives)
        config = self._fine_tuning_config(data.config)
        trainer: Any = fitter_for(replace(data, config=config, example_weights=weights))
        remaps = self.trained, self.remap
        warm_start(trainer.network, under("weights", former), remaps, not self.rebuild)
        learned = trainer.fit().epoch > 0
        return trainer.arrays(), learned

    def _cache_from(self, former: Arrays) -> Callable[..., Any]:
        """Return a `TrainingData.cache` that reuses the previous model's graphs and vectors.

        Without it, an embedding would build them again from the whole log.
        """

        def supply(data: TrainingData, name: str, build: Callable[[], Any]) -> Any:
            if name == "graph":
                return self.remap.graph.first_nodes(len(data.log.items))
            if name.startswith("pretrained"):  # the warm start fills the rows in
                return np.zeros((len(data.log.items), former["vectors"].shape[1]), np.float32)
            if name.startswith("domains") or (name == "smooth" and not self.rebuild):
                k = data.config.graph.k if name == "smooth" else 1
                return extended_graph(self._embedding_graph(former), self.trained, k)
            return build()

        return supply

    def _embedding_graph(self, former: Arrays) -> InterestGraph:
        """Read the embedding's own graph from the previous weights.

        It is under `embedding.ids` if the embedding was wrapped to add item features.
        """
        wrapped = under("weights.embedding.ids.adjacency", former)
        saved = wrapped or under("weights.embedding.adjacency", former)
        edges = CsrMatrix.from_arrays(saved | {"values": saved["neighbours"]})
        return InterestGraph(edges, self.trained.former_size)

    def _fine_tuning_config(self, config: Config) -> Config:
        """Return the config with the epochs and the learning rate for fine-tuning.

        Adam takes steps of the same size however few the events are, so the rate is lowered when
        the new rows are under a tenth of the log, and again when they are under one batch.
        """
        training, update, new = config.training, config.update, self.new_rows
        pace = np.clip(10 * new.mean(), 0.25, 1) * min(1, max(new.sum(), 1) / training.batch_size)
        rate = training.learning_rate * update.pace * float(pace)
        overrides = {"epochs": update.epochs, "learning_rate": rate, "averaging": 0, "sample": 1}
        return config.with_values({"training": overrides})
