"""What a model or an embedding is fitted on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.graph.interest_graph import InterestGraph

Built = TypeVar("Built")
# Called as cache(data, name, build). It returns the value kept under that name, or else `build()`.
Cache = Callable[["TrainingData", str, Callable[[], Any]], Any]


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A training log with its config, and the graph and counts that are made from them.

    Args:
        log: training events only. `log.sequences[user]` is a user's items, oldest first.
        config: the run's settings.
        cache: where `once` looks for what was built before, as by another trial of a search.
        example_weights: a training weight for each row of the log, or for a retriever each
            positive; None trains on all. Rows of weight 1 are sampled, and a retriever also learns
            from those that share a window with them. Graphs, counts and histories still use every
            event.

    Example:
        >>> def item_vectors(self, data: TrainingData):
        ...     matrix = data.graph.to_scipy()  # [items, items]
        ...     return svds(matrix, 16, random_state=data.config.seed)[0]
    """

    log: Interactions
    config: Config
    cache: Cache | None = None
    example_weights: np.ndarray | None = None

    @cached_property
    def graph(self) -> InterestGraph:
        """The interest graph of the log, under the `graph.*` settings."""
        settings, seed = self.config.graph.model_dump(), self.config.seed
        return self.once("graph", lambda: InterestGraph.from_log(self.log, **settings, seed=seed))

    @cached_property
    def popularity(self) -> np.ndarray:
        """The [items] total weight of each item's events, decayed by `graph.half_life`."""
        return self.log.popularity(self.config.graph.half_life)

    def once(self, name: str, build: Callable[[], Built]) -> Built:
        """Call `build`, unless the cache has what was built under this name from the same data."""
        return build() if self.cache is None else self.cache(self, name, build)
