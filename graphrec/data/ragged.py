"""Lists of different lengths, stored without padding."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphrec.errors import GraphrecError
from graphrec.jit import kernel


@dataclass(frozen=True, eq=False)
class Ragged:
    """List i is `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> "Ragged":
        return cls(values, running_total(lengths))

    @classmethod
    def from_lists(cls, lists: Iterable[Any]) -> "Ragged":
        """From lists, arrays or CPU tensors of integers, or the rows of a matrix."""
        rows = [np.asarray(row) for row in lists]
        filled = [row for row in rows if row.size]
        if any(row.ndim != 1 or row.dtype.kind not in "iu" for row in filled):
            raise GraphrecError("each sequence must be a flat list of integer item indices")
        values = np.concatenate([np.empty(0, np.int64), *filled], dtype=np.int64, casting="unsafe")
        return cls.from_lengths(values, np.array([row.size for row in rows], np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def owners(self) -> np.ndarray:
        """For each value, the list that holds it."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def ranks(self) -> np.ndarray:
        """For each value, its place in its list."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def where(self, keep: np.ndarray) -> "Ragged":
        """The same lists, with only the values that `keep` marks."""
        return Ragged(self.values[keep], running_total(keep)[self.offsets])

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> "Ragged":
        """A copy of `lengths[i]` values from each of `starts`, which count from the first value."""
        offsets = running_total(lengths)
        shifts = np.repeat(starts - offsets[:-1], lengths)
        return Ragged(self.values[shifts + np.arange(len(shifts))], offsets)

    def as_sets(self) -> "Ragged":
        """Each list sorted, without repeats."""
        return Ragged(*_sorted_distinct(self.values, self.offsets))


def running_total(counts: np.ndarray) -> np.ndarray:
    """0, then the sum so far after each count."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


@kernel
def _sorted_distinct(values: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept, ends, size = np.empty_like(values), np.zeros_like(offsets), 0
    for row in range(len(offsets) - 1):
        for value in np.sort(values[offsets[row] : offsets[row + 1]]):
            if size == ends[row] or kept[size - 1] != value:
                kept[size] = value
                size += 1
        ends[row + 1] = size
    return kept[:size], ends
