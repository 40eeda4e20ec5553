"""A log with its settings and its graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.graph.interest_graph import InterestGraph

Built = TypeVar("Built")


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that an embedding or a retriever may learn from."""

    log: Interactions
    config: Config
    shelf: Callable[[str, Callable[[], Any]], Any] | None = None  # builds each key's value once

    @cached_property
    def graph(self) -> InterestGraph:
        settings, seed = self.config.graph, self.config.seed
        return self.once(
            "graph",
            lambda: InterestGraph.from_log(self.log, settings.window, settings.k, seed=seed),
        )

    def once(self, name: str, build: Callable[[], Built]) -> Built:
        """Trials with the same events, seed and graph share what they build under one name."""
        if self.shelf is None:
            return build()
        config = self.config
        return self.shelf(f"{self.log.fingerprint()} {config.seed} {config.graph} {name}", build)
