"""How the items of an updated model descend from those of the model before it."""

from dataclasses import dataclass, replace

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.interest_graph import InterestGraph

_HOPS = 2  # so that an item whose neighbours are all new still gets a start


@dataclass(frozen=True, eq=False)
class IdRemap:
    """Item i was item `sources[i]` of the `former_size`, or else is new. `graph` is today's."""

    sources: np.ndarray
    former_size: int
    graph: InterestGraph

    def within(self, former_size: int, size: int) -> "IdRemap":
        """For tables that have rows for the first items only."""
        sources = np.where(self.sources < former_size, self.sources, UNKNOWN)[:size]
        return replace(self, sources=sources, former_size=former_size)

    @property
    def new(self) -> np.ndarray:
        return np.flatnonzero(self.sources == UNKNOWN)

    def moved(self, table: np.ndarray) -> np.ndarray:
        """Each item's former row. A new item's is zero."""
        rows = table[self.sources]
        rows[self.new] = 0
        return rows

    def filled(self, table: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """The same, but a new item's row is its trained neighbours' mean, if it has any."""
        rows, waiting = self.moved(table), self.sources == UNKNOWN
        for _ in range(_HOPS):
            items = np.flatnonzero(waiting)
            kin = self.graph.neighbours.rows(items)
            kin = kin.where(~waiting[kin.values])
            sums, found = np.zeros_like(rows[items]), kin.lengths > 0
            np.add.at(sums, kin.owners(), rows[kin.values])
            rows[items[found]] = (sums[found].T / kin.lengths[found]).T
            waiting[items[found]] = False
        rows[waiting] = otherwise[waiting]
        return rows

    def moved_graph(self, graph: InterestGraph) -> InterestGraph:
        """A former graph under today's indices. Nodes beyond its items stay beyond them."""
        size, extras = len(self.sources), np.arange(self.former_size, graph.num_nodes)
        sources = np.concatenate([self.sources, extras])
        places = np.full(graph.num_nodes + 1, UNKNOWN, np.int32)
        places[sources] = np.arange(len(sources))
        edges = graph.edges.rows(sources[sources != UNKNOWN]).placed(
            np.flatnonzero(sources != UNKNOWN), len(sources)
        )
        moved = CsrMatrix(Ragged(places[edges.items.values], edges.items.offsets), edges.scores)
        return InterestGraph(moved.where(moved.items.values != UNKNOWN), size)
