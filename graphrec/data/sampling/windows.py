"""Windows of users' sequences, for training in which every event predicts the next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphrec.data.ragged import Ragged, ranges, running_total
from graphrec.jit import kernel

_EARLIER_EVENTS = 1000  # how many events before a window are searched for seen items


@dataclass(frozen=True, eq=False)
class Windows:
    """Slices of users' sequences. The target of each event in a window is the event after it.

    Window i belongs to `users[i]`, and is the `lengths[i]` events from
    `sequences.values[starts[i]]`.
    """

    sequences: Ragged
    users: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def cut(cls, sequences: Ragged, size: int, rng: np.random.Generator) -> "Windows":
        """Cut windows of at most `size` events that cover each event once, except a user's last.

        A sequence that needs several windows is cut at a random offset.
        """
        events = np.maximum(sequences.lengths - 1, 0)
        shifts = rng.integers(size, size=len(events)) * (events > size)
        counts = -((events + shifts) // -size)
        users = np.repeat(np.arange(len(events)), counts)
        firsts = ranges(0 * counts, counts) * size - shifts[users]
        starts, stops = np.maximum(firsts, 0), np.minimum(firsts + size, events[users])
        return cls(sequences, users, sequences.offsets[users] + starts, stops - starts)

    def shuffled(self, batches: int, rng: np.random.Generator) -> Iterator["Windows"]:
        """Yield the windows in random order, in up to `batches` batches of similar event counts."""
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
        """Keep the windows with a target that `events`, a mask over `sequences.values`, marks."""
        before = running_total(events)
        return self[before[self.starts + self.lengths + 1] > before[self.starts + 1]]

    def histories(self) -> Ragged:
        return self.sequences.spans(self.starts, self.lengths)

    def targets(self) -> np.ndarray:
        """Return the next item after each event of each window, as one flat array."""
        return self.sequences.values[self.target_events()]

    def target_events(self) -> np.ndarray:
        """Return the positions of the targets in `sequences.values`."""
        return ranges(self.starts + 1, self.lengths)

    def hidden_negatives(self, negatives: np.ndarray, hide_seen: bool) -> np.ndarray:
        """Find the entries to mask out of the [events, negatives] matrix of scores.

        One of the sorted `negatives` is masked for an event if it is that event's target or, with
        `hide_seen`, an item that the user has already had.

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
    hide_seen: bool,
) -> np.ndarray:
    """Compute `hidden_negatives`, scanning from `since[w]` to the last target of each window w."""
    spans, size, top = np.empty(((starts + lengths + 1 - since).sum(), 3), np.int64), 0, 0
    for window, start in enumerate(starts):
        for event in range(since[window], start + lengths[window] + 1):
            column = min(np.searchsorted(negatives, items[event]), len(negatives) - 1)
            if negatives[column] == items[event]:
                row = top + max(event - start - 1, 0)
                spans[size] = row, top + lengths[window] if hide_seen else row + 1, column
                size += 1
        top += lengths[window]
    return spans[:size]
