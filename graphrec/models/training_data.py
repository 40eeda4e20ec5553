"""A log with its settings and its graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.graph.interest_graph import InterestGraph
from graphrec.incremental.id_remap import IdRemap

Built = TypeVar("Built")


@dataclass(frozen=True, eq=False)
class Earlier:
    """The model that an update starts from.

    `remap` is of all items, and `trained` of those with rows of their own. `fresh_rows` marks the
    rows of the log to fine-tune on, and `fresh_events` its positives. If it `renews`, enough has
    changed for old items' vectors to follow a new graph.
    """

    arrays: dict[str, np.ndarray]
    remap: IdRemap
    trained: IdRemap
    fresh_rows: np.ndarray
    fresh_events: np.ndarray
    renews: bool

    def of_embedding(self, name: str) -> np.ndarray:
        """A tensor of the embedding, which attributes may have wrapped."""
        wrapped = self.arrays.get(f"weights.embedding.ids.{name}")
        return self.arrays[f"weights.embedding.{name}"] if wrapped is None else wrapped

    def embedding_graph(self) -> InterestGraph:
        values, offsets, weights = (
            self.of_embedding(f"adjacency.{name}") for name in ("neighbours", "offsets", "weights")
        )
        return InterestGraph(Ragged(values, offsets), weights, self.trained.former_size)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that an embedding or a retriever may learn from."""

    log: Interactions
    config: Config
    cache: Callable[[str, Callable[[], Any]], Any] | None = None  # builds each key's value once
    earlier: Earlier | None = None
    checkpoints: Path | None = None
    is_distributed: bool = False  # with the other processes of torch.distributed's default group

    @cached_property
    def graph(self) -> InterestGraph:
        if self.earlier:
            return self.earlier.remap.graph.of_first(len(self.log.items))
        settings, seed = self.config.graph.model_dump(), self.config.seed
        return self.once("graph", lambda: InterestGraph.from_log(self.log, **settings, seed=seed))

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's events, by their weights and with `graph.half_life`."""
        return self.log.popularity(self.config.graph.half_life)

    def once(self, name: str, build: Callable[[], Built]) -> Built:
        """Trials with the same events, seed and graph share what they build under one name."""
        if self.cache is None:
            return build()
        config = self.config
        return self.cache(f"{self.log.fingerprint()} {config.seed} {config.graph} {name}", build)
