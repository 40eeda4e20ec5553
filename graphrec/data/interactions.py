"""A log in memory."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from graphrec.config import FeatureKind, Role
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from graphrec.data.fields import Fields, Tokens
    from graphrec.data.impressions import Impressions
    from graphrec.data.profiles import Profiles

COMMON_REPEAT_RATE = 0.1
_MOST_HALVINGS = 30  # an item with only old events keeps its neighbours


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
    rows_without_labels: int = 0
    positive_when: str = ""
    type_weights: dict[str, float | None] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    rows_outside_core: int = 0


@dataclass(frozen=True, eq=False)
class Features:
    """Tables of text with a row for each raw `id`, and the kinds that were asked for."""

    items: pa.Table | None = None
    users: pa.Table | None = None
    titles: pa.Table | None = None
    kinds: dict[str, FeatureKind] = field(default_factory=dict)
    of_items: list[str] = field(default_factory=list)  # the log's columns that are said to be


@dataclass(frozen=True, eq=False)
class Described:
    """Features as fitted to a training log. Its last `new_items` have features and no rows."""

    new_items: int
    item_columns: list[str]
    item_fields: "Fields"
    item_tokens: "Tokens | None"
    profiles: "Profiles | None"


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Each user's positive events, oldest first.

    `fields` holds numbers such as "time" (Unix seconds), "rating" and "weight", and `columns` the
    text of features, in the order of `sequences.values`. A log with labels or with pre-joined
    histories keeps its rows in `impressions`.
    """

    users: Vocabulary
    items: Vocabulary
    sequences: Ragged
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    origin: Origin = Origin()
    columns: pa.Table | None = None
    features: Features = Features()
    impressions: "Impressions | None" = None
    described: Described | None = None

    @classmethod
    def of_indices(cls, sequences: Ragged, items: Vocabulary) -> "Interactions":
        """For a caller with its own numbering. Users are named by their row."""
        narrow = Ragged(sequences.values.astype(np.int32), sequences.offsets)
        return cls(Vocabulary.counting(len(sequences)), items, narrow)

    def __len__(self) -> int:
        return len(self.sequences.values)

    def __repr__(self) -> str:
        return f"{len(self):,} events of {len(self.users):,} users on {len(self.items):,} items"

    @property
    def rows(self) -> "Interactions":
        """What a ranker learns from, and what a split divides."""
        return self if self.impressions is None else self.impressions

    @property
    def has_real_negatives(self) -> bool:
        return "label" in self.rows.fields

    @property
    def trained_items(self) -> int:
        """How many items, from the first, the rows know."""
        return len(self.items) - (self.described.new_items if self.described else 0)

    @property
    def profiles(self) -> "Profiles | None":
        return self.described.profiles if self.described else None

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.sequences.values, minlength=len(self.items))

    @cached_property
    def item_sets(self) -> Ragged:
        """Each user's distinct items, in index order."""
        return self.sequences.as_sets()

    @cached_property
    def repeat_rate(self) -> float:
        """The share of events whose user has had that item before."""
        return 1 - self.sequences.count_distinct() / max(len(self), 1)

    @property
    def repeats_are_common(self) -> bool:
        return is_common(self.repeat_rate)

    def strengths(self, half_life: float | None) -> np.ndarray | None:
        """What each event counts for in a graph: its weight, halved for each `half_life` days.

        Age is from the start of the half-life that the latest event falls in, so that later events
        seldom change what earlier ones count for.
        """
        weights = self.fields.get("weight")
        if half_life is None:
            return weights
        if "time" not in self.fields:
            raise GraphrecError("graph.half_life needs a time column")
        if self.fields["time"].max() > time.time() + 86_400:  # it would make all others ancient
            raise GraphrecError("graph.half_life cannot age a log with an event in the future")
        turns = self.fields["time"] / (half_life * 86_400)
        faded = np.exp2((turns - np.floor(turns.max())).clip(-_MOST_HALVINGS), dtype=np.float32)
        return faded if weights is None else faded * weights

    def positives(self) -> "Interactions":
        return self

    def keeping(self, keep: np.ndarray) -> Self:
        """Only the marked events, under the same indices."""
        return replace(
            self,
            sequences=self.sequences.where(keep),
            fields={name: values[keep] for name, values in self.fields.items()},
            columns=None if self.columns is None else self.columns.filter(keep),
            impressions=None,
            described=None,
        )

    def where(self, keep: np.ndarray) -> Self:
        """The log as if only the marked events had happened: other ids leave no trace."""
        return self.keeping(keep).compacted()

    def compacted(self) -> Self:
        """Without the users and items that no row has."""
        active = self.sequences.lengths > 0
        sequences = Ragged.from_lengths(self.sequences.values, self.sequences.lengths[active])
        kept = replace(self, users=self.users.subset(active)[0], sequences=sequences)
        return kept.renumbered(*self.items.subset(kept.mentions() > 0))

    def mentions(self) -> np.ndarray:
        return self.item_counts

    def renumbered(self, items: Vocabulary, indices: np.ndarray) -> Self:
        """With each item at its new index, which may be `UNKNOWN`."""
        sequences = Ragged(indices[self.sequences.values], self.sequences.offsets)
        return replace(self, items=items, sequences=sequences)

    def fingerprint(self) -> str:
        """Equal for logs with the same events and features, wherever they were read from."""
        digest = xxhash.xxh3_128(
            f"{sorted(self.features.kinds.items())}{self.features.of_items}".encode()
        )
        arrays = [self.users.hashes(), self.items.hashes(), *self._arrays()]
        for table in filter(None, (self.rows.columns, self.features.items, self.features.users)):
            digest.update(f"{table.column_names}".encode())
            arrays += [Vocabulary(column.fill_null("")).hashes() for column in table.columns]
        for array in arrays + ([] if self.impressions is None else self.impressions._arrays()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def _arrays(self) -> list[np.ndarray]:
        return [
            self.sequences.offsets,
            self.sequences.values,
            *(self.fields[n] for n in sorted(self.fields)),
        ]
