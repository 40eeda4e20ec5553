"""Stretches of sequences in which every event is trained to predict the next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphrec.data.ragged import Ragged, ranges, running_total
from graphrec.jit import kernel

_EARLIER_EVENTS = 1000  # how far back before a window its user's own items are looked for


@dataclass(frozen=True, eq=False)
class Windows:
    """Window i is `lengths[i]` events of sequence `users[i]`, from `starts[i]` in its values."""

    sequences: Ragged
    users: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def cut(cls, sequences: Ragged, size: int, rng: np.random.Generator) -> "Windows":
        """Every event but a user's last, once. Long sequences are cut at random places."""
        events = np.maximum(sequences.lengths - 1, 0)
        shifts = rng.integers(size, size=len(events)) * (events > size)
        counts = -((events + shifts) // -size)
        users = np.repeat(np.arange(len(events)), counts)
        firsts = ranges(0 * counts, counts) * size - shifts[users]
        starts, stops = np.maximum(firsts, 0), np.minimum(firsts + size, events[users])
        return cls(sequences, users, sequences.offsets[users] + starts, stops - starts)

    def shuffled(self, batches: int, rng: np.random.Generator) -> Iterator["Windows"]:
        """In batches with about as many events each."""
        order = rng.permutation(len(self.users))
        before = running_total(self.lengths[order])
        cuts = np.unique(before[:-1] * batches // before[-1], return_index=True)[1]
        for rows in np.split(order, cuts[1:]):
            yield self[rows]

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: np.ndarray | slice) -> "Windows":
        return Windows(self.sequences, self.users[rows], self.starts[rows], self.lengths[rows])

    def predicting(self, events: np.ndarray) -> "Windows":
        """Those with any of the marked events as a target."""
        before = running_total(events)
        return self[before[self.starts + self.lengths + 1] > before[self.starts + 1]]

    def histories(self) -> Ragged:
        return self.sequences.spans(self.starts, self.lengths)

    def targets(self) -> np.ndarray:
        return self.sequences.values[self.target_events()]

    def target_events(self) -> np.ndarray:
        return ranges(self.starts + 1, self.lengths)

    def hidden_negatives(self, negatives: np.ndarray, hide_seen: bool) -> np.ndarray:
        """Where one of the sorted `negatives` is an event's own target, or an item that was seen.

        Returns [spans, 3]: a first row and an end row among the events, and a negative's column.
        """
        since = np.maximum(self.sequences.offsets[self.users], self.starts - _EARLIER_EVENTS)
        since = since if hide_seen else self.starts + 1
        return _spans(self.sequences.values, since, self.starts, self.lengths, negatives, hide_seen)


@kernel
def _spans(
    items: np.ndarray,
    since: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    negatives: np.ndarray,
    lasting: bool,
) -> np.ndarray:
    spans, size, top = np.empty(((starts + lengths + 1 - since).sum(), 3), np.int64), 0, 0
    for window, start in enumerate(starts):
        for event in range(since[window], start + lengths[window] + 1):
            column = min(np.searchsorted(negatives, items[event]), len(negatives) - 1)
            if negatives[column] == items[event]:
                row = top + max(event - start - 1, 0)
                spans[size] = row, top + lengths[window] if lasting else row + 1, column
                size += 1
        top += lengths[window]
    return spans[:size]
