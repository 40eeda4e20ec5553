"""Which items may be recommended after which history."""

from dataclasses import dataclass

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.jit import kernel

_MARKS = 1 << 13


@dataclass(frozen=True, eq=False)
class ItemFilter:
    """An item is eligible in a row unless it is in `seen[row]` or the mask `allowed` lacks it."""

    seen: Ragged  # sorted sets
    allowed: np.ndarray | None = None

    @classmethod
    def after(
        cls, histories: Ragged, include_seen: bool, allowed: np.ndarray | None = None
    ) -> "ItemFilter":
        return cls(histories.latest(0) if include_seen else histories.as_sets(), allowed)

    def without(self, items: Ragged | None) -> "ItemFilter":
        """With these items of each row left out as well."""
        if items is None or not len(items.values):
            return self
        return ItemFilter(Ragged.joined(self.seen, items).as_sets(), self.allowed)

    def rows(self, rows: np.ndarray) -> "ItemFilter":
        return ItemFilter(self.seen.rows(rows), self.allowed)

    def among(self, items: np.ndarray) -> "ItemFilter":
        """For a catalogue of these ascending items alone, numbered by their places."""
        places = items.searchsorted(self.seen.values).clip(max=len(items) - 1)
        seen = Ragged(places, self.seen.offsets).where(items[places] == self.seen.values)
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
    """Only an item whose low bits are those of a seen one is searched for."""
    unseen, marked_in = np.ones(len(items), np.bool_), np.full(_MARKS, -1, np.int32)
    for row in range(len(offsets) - 1):
        own = seen[bounds[row] : bounds[row + 1]]
        for item in own:
            marked_in[item & (_MARKS - 1)] = row
        for rank, item in enumerate(items[offsets[row] : offsets[row + 1]]):
            if marked_in[item & (_MARKS - 1)] == row:
                unseen[offsets[row] + rank] = own[np.searchsorted(own[:-1], item)] != item
    return unseen
