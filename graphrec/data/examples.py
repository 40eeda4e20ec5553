"""Events to predict, each with the history before it."""

from dataclasses import dataclass, replace

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.negatives import draw_negatives
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN


@dataclass(frozen=True, eq=False)
class Examples:
    """Example i follows the first `depths[i]` items of sequence `users[i]`.

    `candidates[i]` are the items to score after that history. Histories are views of the shared
    sequences, so an example costs a few bytes however long its history is.
    """

    sequences: Ragged
    users: np.ndarray
    depths: np.ndarray
    candidates: np.ndarray

    @classmethod
    def of_events(cls, sequences: Ragged) -> "Examples":
        """One for each event, with its item as the candidate. Histories skip unknown items."""
        known = sequences.values != UNKNOWN
        known_only, users = sequences.where(known), sequences.owners()
        depths = np.cumsum(known) - known - known_only.offsets[users]
        return cls(known_only, users, depths.astype(np.int32), sequences.values[:, None])

    @classmethod
    def for_training(cls, log: Interactions) -> "Examples":
        """Without the users who have seen every item, for whom no negative exists."""
        events = cls.of_events(log.sequences)
        return events[(log.item_sets.lengths < len(log.items))[events.users]]

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.sequences, self.users[rows], self.depths[rows], self.candidates[rows])

    def with_negatives(
        self, seen: Ragged, num_items: int, count: int, rng: np.random.Generator
    ) -> "Examples":
        negatives = draw_negatives(seen, self.users, num_items, count, rng)
        return replace(self, candidates=np.hstack([self.candidates, negatives]))

    def labels(self) -> np.ndarray:
        """1 for each event's own item, which is its first candidate, and 0 for the negatives."""
        labels = np.zeros(self.candidates.shape, np.float32)
        labels[:, 0] = 1
        return labels

    def histories(self, limit: int) -> Ragged:
        """The latest `limit` items before each example, oldest first."""
        lengths = np.minimum(self.depths, limit)
        ends = self.sequences.offsets[self.users] + self.depths
        return self.sequences.spans(ends - lengths, lengths)
