"""Items that tend to come soon after those in the history."""

from typing import Annotated

import numpy as np
from pydantic import Field

from graphrec.data.interactions import Interactions
from graphrec.graph.cooccurrence import strongest_neighbours
from graphrec.graph.csr import CsrMatrix
from graphrec.models.recipes import Space, TrainingData, between
from graphrec.models.spreading import Recency, Share, SpreadingRecipe

Window = Annotated[int, Field(ge=1, le=1000)]


class GraphRecipe(SpreadingRecipe):
    """w[i, j] = Σ d ** −decay / (n[i] ** source_damping · n[j] ** damping), with n the counts.

    The sum is over the times that j came d ≤ `window` events after i. The times that it came before
    i are multiplied by `backward`. In a log where repeats are common, j may be i.
    """

    window: Window = 20
    decay: Share = 0.5
    backward: Share = 0.25
    damping: Share = 0.1
    source_damping: Share = 0.5

    def space(self) -> Space:
        shares = ("decay", "backward", "damping", "source_damping")
        own = {f"model.{name}": between(0, 1, log=False) for name in shares}
        return super().space() | own | {"model.window": between(1, 50)}

    def min_bytes(self, log: Interactions) -> int:
        """Estimate the memory of half of the most edges that there could be."""
        reach = min(self.window, len(log) // len(log.users)) // 2
        degrees = np.minimum(log.item_counts * reach, min(self.neighbours, len(log.items)))
        return 4 * int(degrees.sum())

    def edges(self, data: TrainingData) -> CsrMatrix:
        log, counts = data.log, data.log.item_counts.clip(1)
        window = np.outer([self.backward, 1], np.arange(1.0, self.window + 1) ** -self.decay)
        edges = strongest_neighbours(
            log.sequences,
            window,
            self.neighbours,
            log.items.hashes(),
            data.config.seed,
            scales=counts.astype(np.float64) ** -self.damping,
            edge_weights=log.edge_weights(data.config.graph.half_life),
            loops=log.repeats_are_common,
        )
        return edges.rescale(counts.astype(np.float32) ** -self.source_damping)


class NextRecipe(GraphRecipe):
    """Counts only what comes straight after an item: sequels, refills, the other half of a pair."""

    window: Window = 2
    backward: Share = 0


class WideRecipe(GraphRecipe):
    """Counts what the same users have in any order, so it follows taste more than sequence."""

    recency: Recency = 0
    decay: Share = 0
    backward: Share = 1
    damping: Share = 0.5
