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
    """Lists of different lengths in one flat array: list i is `values[offsets[i]:offsets[i + 1]]`.

    Args:
        values: [total] entries of all the lists, end to end.
        offsets: [lists + 1] positions where each list starts, followed by `total`.

    Example:
        >>> lists = Ragged.from_lists([[7, 8], [], [9]])
        >>> lists[0].tolist(), lists.owners().tolist()
        ([7, 8], [0, 0, 2])
    """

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
        """Concatenate the parts vertically: all the first part's lists, then the next part's."""
        values = np.concatenate([part.values for part in parts])
        return cls.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    @classmethod
    def joined(cls, *parts: "Ragged") -> "Ragged":
        """Concatenate the parts row by row: list i is every part's list i, end to end."""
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
        """Return, for each value, the index of the list that holds it."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def positions(self) -> np.ndarray:
        """Return, for each value, its position within its list."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def where(self, keep: np.ndarray) -> "Ragged":
        """The same lists, with only the values that `keep` marks."""
        return Ragged(self.values[keep], running_total(keep)[self.offsets])

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> "Ragged":
        """Return new lists, where list i copies `values[starts[i]:starts[i] + lengths[i]]`."""
        return Ragged.from_lengths(self.values[ranges(starts, lengths)], lengths)

    def rows(self, rows: np.ndarray) -> "Ragged":
        """Return a copy of the lists at these indices."""
        return self.spans(self.offsets[rows], self.lengths[rows])

    def latest(self, count: int) -> "Ragged":
        """The last `count` values of each list."""
        lengths = np.minimum(self.lengths, count)
        return self.spans(self.offsets[1:] - lengths, lengths)

    def ages(self) -> np.ndarray:
        """For each value, how many follow it in its list."""
        return np.repeat(self.offsets[1:] - 1, self.lengths) - np.arange(len(self.values))

    def count_distinct(self) -> np.ndarray:
        """Count the distinct values in each list. Values must not be negative."""
        return _count_distinct(self.values, self.offsets, int(self.values.max(initial=0)) + 1)

    def previous_equal(self) -> np.ndarray:
        """Return, for each value, the index in `values` of its list's previous equal one, or −1."""
        positions = np.empty(len(self.values), np.int32)
        _previous_equal(self.values, self.offsets, int(self.values.max(initial=0)) + 1, positions)
        return positions

    def as_sets(self) -> "Ragged":
        """Each list sorted, without repeats."""
        return Ragged(*_sorted_distinct(self.values, self.offsets))


def item_sequences(
    sequences: Iterable[Any] | Ragged, num_items: int | None, padding_idx: int | None
) -> tuple[Ragged, int]:
    """Check a caller's lists of item indices, and remove their padding.

    Returns the lists and the number of items, which defaults to the largest index plus one.
    """
    if not isinstance(sequences, Ragged):
        sequences = Ragged.from_lists(sequences)
    least, greatest = sequences.values.min(initial=0), sequences.values.max(initial=-1)
    if padding_idx is not None:
        sequences = sequences.where(sequences.values != padding_idx)
        least = sequences.values.min(initial=0)
    num_items = int(greatest) + 1 if num_items is None else num_items
    if least < 0 or greatest >= num_items:
        invalid = least if least < 0 else greatest
        raise GraphrecError(f"item index {invalid} is outside 0 to {num_items - 1}")
    return sequences, num_items


def running_total(counts: np.ndarray) -> np.ndarray:
    """Return the [len(counts) + 1] cumulative sums, starting with 0."""
    totals = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=totals[1:])
    return totals


def interleaving(parts: Sequence[Ragged]) -> Ragged:
    """Return the indices that join the parts row by row.

    List i holds the positions of every part's list i in the concatenation of the parts' values.
    """
    shifts = running_total(np.array([len(part.values) for part in parts]))
    starts = np.stack([part.offsets[:-1] for part in parts], axis=1) + shifts[:-1]
    lengths = np.stack([part.lengths for part in parts], axis=1)
    return Ragged.from_lengths(ranges(starts.ravel(), lengths.ravel()), lengths.sum(1))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `arange(starts[i], starts[i] + lengths[i])` over all i."""
    shifts = np.repeat(starts - running_total(lengths)[:-1], lengths)
    return shifts + np.arange(len(shifts))


def blocks(count: int, size: int) -> list[np.ndarray]:
    """Split `arange(count)` into consecutive arrays of at most `size` numbers."""
    return np.split(np.arange(count), range(size, count, size))


def grouped(owners: np.ndarray, size: int) -> Ragged:
    """Return `size` lists, where list n has the ascending positions at which `owners` is n.

    Negative entries are left out.
    """
    return Ragged(*_counting_sort(owners, size, np.dtype("i4" if len(owners) < 2**31 else "u4")))


@kernel
def _counting_sort(owners: np.ndarray, size: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    totals = np.zeros(size + 1, np.int64)
    for owner in owners:
        totals[owner + 1] += owner >= 0
    offsets = np.cumsum(totals)
    positions, cursors = np.empty(offsets[-1], dtype), offsets.copy()
    for position, owner in enumerate(owners):
        prefetch(positions, cursors[owners[min(position + LOOKAHEAD, len(owners) - 1)]])
        if owner >= 0:
            positions[cursors[owner]] = position
            cursors[owner] += 1
    return positions, offsets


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
        for index in range(offsets[row], offsets[row + 1]):
            prefetch(latest, values[min(index + LOOKAHEAD, len(values) - 1)])
            out[index] = latest[values[index]] if latest[values[index]] >= offsets[row] else -1
            latest[values[index]] = index
