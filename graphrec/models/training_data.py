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
# Called with the data, a name and a way to build what the name stands for.
Cache = Callable[["TrainingData", str, Callable[[], Any]], Any]


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A training log with its config, and the graph and counts that are made from them.

    Attributes:
        log: training events only. `log.sequences[user]` is a user's items, oldest first.
        cache: where `once` looks for what was built before, as by another trial of a search.
        example_weights: how much each row is trained on, if not all are; for a retriever, each
            positive. Rows of weight 1 are sampled, and a retriever also learns from those that
            share a window with them. Graphs, counts and histories still use every event.
    """

    log: Interactions
    config: Config
    cache: Cache | None = None
    example_weights: np.ndarray | None = None

    @cached_property
    def graph(self) -> InterestGraph:
        settings, seed = self.config.graph.model_dump(), self.config.seed
        return self.once("graph", lambda: InterestGraph.from_log(self.log, **settings, seed=seed))

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's events, by their weights and with `graph.half_life`."""
        return self.log.popularity(self.config.graph.half_life)

    def once(self, name: str, build: Callable[[], Built]) -> Built:
        """Call `build`, unless the cache has what was built under this name from the same data."""
        return build() if self.cache is None else self.cache(self, name, build)
