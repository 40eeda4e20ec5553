"""The mapping between the item indices of an updated model and those of the previous one."""

from dataclasses import dataclass, replace

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.interest_graph import InterestGraph

_HOPS = 2  # so that an item whose neighbours are all new still gets a start


@dataclass(frozen=True, eq=False)
class IdRemap:
    """Carries per-item tables and graphs over from the old item indices to the new ones.

    Attributes:
        sources: [items] each item's old index, or `UNKNOWN` for a new item.
        former_size: the old number of items.
        graph: the interest graph, in the new indices.
    """

    sources: np.ndarray
    former_size: int
    graph: InterestGraph

    def within(self, former_size: int, size: int) -> "IdRemap":
        """Restrict it to the first `former_size` old items and the first `size` current ones."""
        sources = np.where(self.sources < former_size, self.sources, UNKNOWN)[:size]
        return replace(self, sources=sources, former_size=former_size)

    @property
    def new(self) -> np.ndarray:
        """The indices of the items that have no old index."""
        return np.flatnonzero(self.sources == UNKNOWN)

    def moved(self, table: np.ndarray) -> np.ndarray:
        """Reorder an [old items, ...] table into [items, ...], with zeros for the new items."""
        rows = table[self.sources]
        rows[self.new] = 0
        return rows

    def filled(self, table: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """Like `moved`, but give each new item the mean of its graph neighbours' rows.

        Only neighbours that already have a row count. An item with no old item within two hops
        takes its row from `otherwise`, which is [items, ...].
        """
        rows, unfilled = self.moved(table), self.sources == UNKNOWN
        for _ in range(_HOPS):
            items = np.flatnonzero(unfilled)
            neighbours = self.graph.neighbours.rows(items)
            neighbours = neighbours.where(~unfilled[neighbours.values])
            sums, found = np.zeros_like(rows[items]), neighbours.lengths > 0
            np.add.at(sums, neighbours.owners(), rows[neighbours.values])
            rows[items[found]] = (sums[found].T / neighbours.lengths[found]).T
            unfilled[items[found]] = False
        rows[unfilled] = otherwise[unfilled]
        return rows

    def moved_graph(self, graph: InterestGraph) -> InterestGraph:
        """Renumber an old graph to the new indices, dropping the edges of removed items.

        New items get empty rows. Nodes that are not items, such as domains, stay after the items.
        """
        size, extras = len(self.sources), np.arange(self.former_size, graph.num_nodes)
        sources = np.concatenate([self.sources, extras])
        indices = np.full(graph.num_nodes + 1, UNKNOWN, np.int32)
        indices[sources] = np.arange(len(sources))
        kept = np.flatnonzero(sources != UNKNOWN)
        edges = graph.edges.rows(sources[kept]).scatter_rows(kept, len(sources))
        moved = CsrMatrix(Ragged(indices[edges.items.values], edges.items.offsets), edges.scores)
        return InterestGraph(moved.where(moved.items.values != UNKNOWN), size)
