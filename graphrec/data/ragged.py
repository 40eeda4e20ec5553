"""Lists of different lengths, stored without padding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphrec.errors import GraphrecError
from graphrec.jit import kernel
from graphrec.simd import LOOKAHEAD, prefetch


@dataclass(frozen=True, eq=False)
class Ragged:
    """List i is `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> "Ragged":
        return cls(values, running_total(lengths))

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Ragged":
        return cls(matrix.ravel(), np.arange(len(matrix) + 1) * matrix.shape[1])

    @classmethod
    def from_lists(cls, lists: Iterable[Any]) -> "Ragged":
        """From lists, arrays or CPU tensors of integers, or the rows of a matrix."""
        rows = [np.asarray(row) for row in lists]
        filled = [row for row in rows if row.size]
        if any(row.ndim != 1 or row.dtype.kind not in "iu" for row in filled):
            raise GraphrecError("each sequence must be a flat list of integer item indices")
        values = np.concatenate([np.empty(0, np.int64), *filled], dtype=np.int64, casting="unsafe")
        return cls.from_lengths(values, np.array([row.size for row in rows], np.int64))

    @classmethod
    def stacked(cls, *parts: "Ragged") -> "Ragged":
        """The lists of the first part, and then those of the others."""
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    @classmethod
    def joined(cls, *parts: "Ragged") -> "Ragged":
        """Each list of the first part, followed by the same list of the others."""
        order = interleaving(parts)
        return cls(np.concatenate([part.values for part in parts])[order.values], order.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def owners(self) -> np.ndarray:
        """For each value, the list that holds it."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def positions(self) -> np.ndarray:
        """For each value, its place in its list."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def where(self, keep: np.ndarray) -> "Ragged":
        """The same lists, with only the values that `keep` marks."""
        return Ragged(self.values[keep], running_total(keep)[self.offsets])

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> "Ragged":
        """A copy of `lengths[i]` values from each of `starts`, which count from the first value."""
        return Ragged.from_lengths(self.values[ranges(starts, lengths)], lengths)

    def rows(self, rows: np.ndarray) -> "Ragged":
        return self.spans(self.offsets[rows], self.lengths[rows])

    def latest(self, count: int) -> "Ragged":
        """The last `count` values of each list."""
        lengths = np.minimum(self.lengths, count)
        return self.spans(self.offsets[1:] - lengths, lengths)

    def ages(self) -> np.ndarray:
        """For each value, how many follow it in its list."""
        return np.repeat(self.offsets[1:] - 1, self.lengths) - np.arange(len(self.values))

    def count_distinct(self) -> np.ndarray:
        """The lengths of `as_sets`, without making them. Values are from 0 up."""
        return _count_distinct(self.values, self.offsets, int(self.values.max(initial=0)) + 1)

    def previous_equal(self) -> np.ndarray:
        """For each value, the place of the latest equal one before it in its list, or −1."""
        places = np.empty(len(self.values), np.int32)
        _previous_equal(self.values, self.offsets, int(self.values.max(initial=0)) + 1, places)
        return places

    def as_sets(self) -> "Ragged":
        """Each list sorted, without repeats."""
        return Ragged(*_sorted_distinct(self.values, self.offsets))


def item_sequences(
    sequences: Iterable[Any] | Ragged, num_items: int | None, padding_idx: int | None
) -> tuple[Ragged, int]:
    """A caller's lists of item indices, checked and without padding, and the number of items."""
    if not isinstance(sequences, Ragged):
        sequences = Ragged.from_lists(sequences)
    least, greatest = sequences.values.min(initial=0), sequences.values.max(initial=-1)
    if padding_idx is not None:
        sequences = sequences.where(sequences.values != padding_idx)
        least = sequences.values.min(initial=0)
    num_items = int(greatest) + 1 if num_items is None else num_items
    if least < 0 or greatest >= num_items:
        stray = least if least < 0 else greatest
        raise GraphrecError(f"item index {stray} is outside 0 to {num_items - 1}")
    return sequences, num_items


def running_total(counts: np.ndarray) -> np.ndarray:
    """0, then the sum so far after each count."""
    totals = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=totals[1:])
    return totals


def interleaving(parts: Sequence[Ragged]) -> Ragged:
    """For each row, where that row of every part lies once the parts' values are concatenated."""
    shifts = running_total(np.array([len(part.values) for part in parts]))
    starts = np.stack([part.offsets[:-1] for part in parts], axis=1) + shifts[:-1]
    lengths = np.stack([part.lengths for part in parts], axis=1)
    return Ragged.from_lengths(ranges(starts.ravel(), lengths.ravel()), lengths.sum(1))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`lengths[i]` numbers counting up from each of `starts`, end to end."""
    shifts = np.repeat(starts - running_total(lengths)[:-1], lengths)
    return shifts + np.arange(len(shifts))


def blocks(count: int, size: int) -> list[np.ndarray]:
    """The numbers below `count`, so many at a time."""
    return np.split(np.arange(count), range(size, count, size))


def grouped(owners: np.ndarray, size: int) -> Ragged:
    """For each of `size` owners, its ascending places. A negative owner is nobody."""
    return Ragged(*_counting_sort(owners, size, np.dtype("i4" if len(owners) < 2**31 else "u4")))


@kernel
def _counting_sort(owners: np.ndarray, size: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    totals = np.zeros(size + 1, np.int64)
    for owner in owners:
        totals[owner + 1] += owner >= 0
    offsets = np.cumsum(totals)
    places, cursors = np.empty(offsets[-1], dtype), offsets.copy()
    for place, owner in enumerate(owners):
        prefetch(places, cursors[owners[min(place + LOOKAHEAD, len(owners) - 1)]])
        if owner >= 0:
            places[cursors[owner]] = place
            cursors[owner] += 1
    return places, offsets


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


@kernel
def _count_distinct(values: np.ndarray, offsets: np.ndarray, size: int) -> np.ndarray:
    last_in, counts = np.full(size, -1, np.int32), np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(offsets) - 1):
        for value in values[offsets[row] : offsets[row + 1]]:
            counts[row] += last_in[value] != row
            last_in[value] = row
    return counts


@kernel
def _previous_equal(values: np.ndarray, offsets: np.ndarray, size: int, out: np.ndarray) -> None:
    latest = np.full(size + 1, -1, np.int32)  # the last is for the value −1
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1]):
            prefetch(latest, values[min(place + LOOKAHEAD, len(values) - 1)])
            out[place] = latest[values[place]] if latest[values[place]] >= offsets[row] else -1
            latest[values[place]] = place
