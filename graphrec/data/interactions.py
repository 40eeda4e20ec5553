"""A log in memory."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xxhash

from graphrec.config import Role
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary

COMMON_REPEAT_RATE = 0.1


def is_common(repeat_rate: float) -> bool:
    """Whether what a user has had before is worth recommending again."""
    return repeat_rate > COMMON_REPEAT_RATE


@dataclass(frozen=True)
class Origin:
    """What a log was read from, and what was made of it."""

    files: list[str] = field(default_factory=list)
    format: str = ""
    columns: dict[Role, str] = field(default_factory=dict)
    unused_columns: list[str] = field(default_factory=list)
    rows_without_ids: int = 0
    rows_not_clicked: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Each user's items, oldest first.

    `fields` holds whatever else is known of each event, such as "time" (Unix seconds) and
    "rating", in the order of `sequences.values`.
    """

    users: Vocabulary
    items: Vocabulary
    sequences: Ragged
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    origin: Origin = Origin()

    @classmethod
    def of_indices(cls, sequences: Ragged, items: Vocabulary) -> "Interactions":
        """For a caller with its own numbering. Users are named by their row."""
        narrow = Ragged(sequences.values.astype(np.int32), sequences.offsets)
        return cls(Vocabulary.counting(len(sequences)), items, narrow)

    def __len__(self) -> int:
        return len(self.sequences.values)

    def __repr__(self) -> str:
        return f"{len(self):,} events of {len(self.users):,} users on {len(self.items):,} items"

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.sequences.values, minlength=len(self.items))

    @cached_property
    def item_sets(self) -> Ragged:
        """Each user's distinct items, in index order."""
        return self.sequences.as_sets()

    @property
    def repeat_rate(self) -> float:
        """The share of events whose user has had that item before."""
        return 1 - len(self.item_sets.values) / len(self)

    @property
    def repeats_are_common(self) -> bool:
        return is_common(self.repeat_rate)

    def where(self, keep: np.ndarray) -> "Interactions":
        """The log as if only the marked events had happened: other ids leave no trace."""
        kept = self.sequences.where(keep)
        active = kept.lengths > 0
        users, _ = self.users.subset(active)
        items, renumbered = self.items.subset(
            np.bincount(kept.values, minlength=len(self.items)) > 0
        )
        sequences = Ragged.from_lengths(renumbered[kept.values], kept.lengths[active])
        fields = {name: values[keep] for name, values in self.fields.items()}
        return Interactions(users, items, sequences, fields, self.origin)

    def fingerprint(self) -> str:
        """Equal for logs with the same events, wherever they were read from."""
        digest = xxhash.xxh3_128()
        arrays = [self.users.hashes(), self.items.hashes(), self.sequences.offsets]
        for array in (*arrays, self.sequences.values, *self.fields.values()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
