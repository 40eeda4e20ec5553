"""Which items may be recommended after which history."""

from dataclasses import dataclass

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.jit import kernel

_BUCKETS = 1 << 13


@dataclass(frozen=True, eq=False)
class ItemFilter:
    """Says which items are eligible as results in each row of a batch.

    Attributes:
        seen: for each row, the items to leave out, sorted and without repeats.
        allowed: an [items] mask that applies to all rows, or None to allow every item.
    """

    seen: Ragged  # sorted sets
    allowed: np.ndarray | None = None

    @classmethod
    def after(
        cls, histories: Ragged, include_seen: bool, allowed: np.ndarray | None = None
    ) -> "ItemFilter":
        """Return a filter that leaves out each history's own items, unless `include_seen`."""
        return cls(histories.latest(0) if include_seen else histories.as_sets(), allowed)

    def without(self, items: Ragged | None) -> "ItemFilter":
        """Return a filter that also leaves out `items[row]` in each row."""
        if items is None or not len(items.values):
            return self
        return ItemFilter(Ragged.joined(self.seen, items).as_sets(), self.allowed)

    def rows(self, rows: np.ndarray) -> "ItemFilter":
        return ItemFilter(self.seen.rows(rows), self.allowed)

    def among(self, items: np.ndarray) -> "ItemFilter":
        """Restrict the filter to the ascending `items`, renumbered by their positions there."""
        positions = items.searchsorted(self.seen.values).clip(max=len(items) - 1)
        seen = Ragged(positions, self.seen.offsets).where(items[positions] == self.seen.values)
        return ItemFilter(seen, None if self.allowed is None else self.allowed[items])

    def best(self, found: CsrMatrix, k: int) -> CsrMatrix:
        """The k best of each row that are eligible."""
        items, seen = found.items, self.seen
        keep = _unseen(items.values, items.offsets, seen.values, seen.offsets)
        if self.allowed is not None:
            keep &= self.allowed[items.values]
        return CsrMatrix(items, np.where(keep, found.scores, -np.inf)).best(k)


@kernel
def _unseen(
    items: np.ndarray, offsets: np.ndarray, seen: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Mark the entries of `items` that are not in their row of `seen`.

    A table of the seen items' low bits clears most entries without a binary search.
    """
    unseen, marked_in = np.ones(len(items), np.bool_), np.full(_BUCKETS, -1, np.int32)
    for row in range(len(offsets) - 1):
        own = seen[bounds[row] : bounds[row + 1]]
        for item in own:
            marked_in[item & (_BUCKETS - 1)] = row
        for column, item in enumerate(items[offsets[row] : offsets[row + 1]]):
            if marked_in[item & (_BUCKETS - 1)] == row:
                unseen[offsets[row] + column] = own[np.searchsorted(own[:-1], item)] != item
    return unseen
