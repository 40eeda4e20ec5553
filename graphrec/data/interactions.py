"""A log in memory."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import xxhash

from graphrec.config import FeatureKind, Role
from graphrec.data.event_types import DISLIKES, type_key
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from graphrec.data.features.context import ContextFeatures
    from graphrec.data.features.fields import Fields, Tokens
    from graphrec.data.impressions import Impressions

FRESH = "fresh"  # the field that marks the rows which an update has added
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
    rows_with_false_times: int = 0
    duplicate_rows: int = 0
    rows_returned: int = 0  # returns, what they cancelled, and rows that weigh 0
    rows_joined: int = 0  # to the impressions that they followed
    rows_rerated: int = 0

    def omissions(self) -> list[str]:
        """A sentence for each kind of row that was left out."""
        return _counted(
            {
                "Rows left out for having no user or no item": self.rows_without_ids,
                "Rows left out for their type, or for no rating": self.rows_without_labels,
                "Rows left out for a time that cannot be true": self.rows_with_false_times,
                "Duplicate rows, which count once": self.duplicate_rows,
            }
        )

    def revisions(self) -> list[str]:
        """A sentence for each way in which later rows changed earlier ones."""
        return _counted(
            {
                "Returns, what they cancel, and rows that weigh 0": self.rows_returned,
                "Events that turn an earlier impression positive": self.rows_joined,
                "Ratings replaced by a later one": self.rows_rerated,
            }
        )


def _counted(counts: dict[str, int]) -> list[str]:
    return [f"{what}: {count:,}." for what, count in counts.items() if count]


@dataclass(frozen=True, eq=False)
class Features:
    """Tables of text with a row for each raw `id`, and the kinds that were asked for."""

    items: pa.Table | None = None
    users: pa.Table | None = None
    titles: pa.Table | None = None
    kinds: dict[str, FeatureKind] = field(default_factory=dict)
    of_items: list[str] = field(default_factory=list)  # the log's columns that are said to be
    files: list[str] = field(default_factory=list)  # that the tables were read from


@dataclass(frozen=True, eq=False)
class FittedFeatures:
    """Features as fitted to a training log. Its last `new_items` have features and no rows."""

    new_items: int
    item_columns: list[str]
    item_fields: "Fields"
    item_tokens: "Tokens | None"
    profiles: "ContextFeatures | None"


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Each user's positive events, oldest first.

    `fields` holds numbers such as "time" (Unix seconds), "rating" and "weight", and `columns` the
    text of features, in the order of `sequences.values`. A log with labels or with pre-joined
    histories keeps its rows in `impressions`. Where later rows changed earlier ones, as returns do,
    the rows keep their first form in `logged`.
    """

    users: Vocabulary
    items: Vocabulary
    sequences: Ragged
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    origin: Origin = Origin()
    columns: pa.Table | None = None
    features: Features = Features()
    impressions: "Impressions | None" = None
    described: FittedFeatures | None = None
    logged: "Interactions | None" = None
    trained_repeat_rate: float | None = None  # in an update, that of the model's first log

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
    def logged_rows(self) -> "Interactions":
        """The rows as they were logged, which an update adds to."""
        rows = self.rows
        return rows if rows.logged is None else replace(rows.logged, features=rows.features)

    @property
    def has_real_negatives(self) -> bool:
        return "label" in self.rows.fields

    @property
    def trained_items(self) -> int:
        """How many items, from the first, the rows know."""
        return len(self.items) - (self.described.new_items if self.described else 0)

    @property
    def profiles(self) -> "ContextFeatures | None":
        return self.described.profiles if self.described else None

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.sequences.values, minlength=len(self.items))

    @cached_property
    def item_sets(self) -> Ragged:
        """Each user's distinct items, in index order."""
        return self.sequences.as_sets()

    @cached_property
    def simultaneous(self) -> tuple[np.ndarray, np.ndarray]:
        """The events that repeat an earlier one's user, item and time, and the first of each."""
        repeats = firsts = np.empty(0, np.int64)
        times = self.fields.get("time")
        if self.impressions is not None and self.impressions.histories is not None:
            times = None  # the times of a pre-joined history are only bounds
        if times is not None and (times[1:] == times[:-1]).any():
            previous = self.sequences.previous_equal()
            repeats = np.flatnonzero(previous >= 0)
            repeats = repeats[times[previous[repeats]] == times[repeats]]
            # Each points at the one before it, so the pointers are followed in doubling strides.
            leads = np.arange(len(self), dtype=np.int32)
            leads[repeats] = previous[repeats]
            while (leads[firsts := leads[repeats]] != firsts).any():
                leads[repeats] = leads[firsts]
        return repeats, firsts

    def collapsed(self) -> Self:
        """With each user's events on one item at one time as one event, of their total weight.

        Models learn from this, so that such events are never each other's history or target.
        """
        repeats, firsts = self.simultaneous
        if not len(repeats):
            return self
        keep, fields = np.ones(len(self), bool), dict(self.fields)
        keep[repeats] = False
        fields["weight"] = fields.get("weight", np.ones(len(self), np.float32)).copy()
        np.add.at(fields["weight"], firsts, fields["weight"][repeats])
        kept = replace(self, fields=fields).keeping(keep)
        return replace(kept, impressions=self.impressions, described=self.described)

    @cached_property
    def repeat_rate(self) -> float:
        """The share of a user's events on an item that they had at an earlier time.

        It is the mean over users, so a few bots cannot move it.
        """
        if self.trained_repeat_rate is not None:
            return self.trained_repeat_rate
        owners = np.searchsorted(self.sequences.offsets, self.simultaneous[0], side="right") - 1
        events = self.sequences.lengths - np.bincount(owners, minlength=len(self.sequences))
        active = events > 0
        distinct = self.sequences.count_distinct()[active]
        return float(1 - np.mean(distinct / events[active])) if active.any() else 0

    @property
    def repeats_are_common(self) -> bool:
        return is_common(self.repeat_rate)

    def are_disliked(self) -> np.ndarray:
        """Marks the negative rows that hold a verdict on a seen item, such as a low rating."""
        found = np.zeros(len(self), bool)
        if "label" not in self.fields:
            return found
        if "rating" in self.fields:  # beside other labels, a 0 may stand for no rating
            by_rating = self.origin.settings.get("rating_above") is not None
            found = np.full(len(self), True) if by_rating else self.fields["rating"] > 0
        if "type" in self.fields:
            verdicts = [type_key(name) in DISLIKES for name in self.origin.type_weights]
            found |= np.array(verdicts)[self.fields["type"]]
        return found & ~self.fields["label"]

    def edge_weights(self, half_life: float | None) -> np.ndarray | None:
        """What each event counts for in a graph: its weight, halved for each `half_life` days.

        Age is from the start of the half-life that the latest event falls in, so that later events
        seldom change what earlier ones count for.
        """
        if half_life is None:
            return self.fields.get("weight")
        return self._faded(half_life, np.floor)

    def popularity(self, half_life: float | None = None) -> np.ndarray:
        """Each item's total weight of events, halved for each `half_life` days of their age."""
        weights = self.fields.get("weight") if half_life is None else self._faded(half_life, float)
        if weights is None:
            return self.item_counts
        return np.bincount(self.sequences.values, weights, len(self.items)).astype(np.float32)

    def _faded(self, half_life: float, rounded: Callable[[float], float]) -> np.ndarray:
        if (times := self.fields.get("time")) is None:
            raise GraphrecError("graph.half_life needs a time column")
        # An event in the future would make all others ancient, so it counts as one of today.
        has_come = times <= time.time() + 86_400
        latest = times.max(where=has_come, initial=-np.inf) if has_come.any() else times.max()
        turns, now = (each / (half_life * 86_400) for each in (times.clip(max=latest), latest))
        faded = np.exp2((turns - rounded(now)).clip(-_MOST_HALVINGS), dtype=np.float32)
        return faded * self.fields.get("weight", np.float32(1))

    def positives(self) -> "Interactions":
        return self

    def with_features(self, features: Features) -> Self:
        rows = self.impressions and replace(self.impressions, features=features)
        return replace(self, features=features, impressions=rows)

    def keeping(self, keep: np.ndarray) -> Self:
        """Only the marked events, under the same indices."""
        return replace(
            self,
            sequences=self.sequences.where(keep),
            fields={name: values[keep] for name, values in self.fields.items()},
            columns=None if self.columns is None else self.columns.filter(keep),
            impressions=None,
            described=None,
            logged=None,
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
        arrays += [] if self.rows.logged is None else self.rows.logged._arrays()
        for array in arrays + ([] if self.impressions is None else self.impressions._arrays()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def _arrays(self) -> list[np.ndarray]:
        return [
            self.sequences.offsets,
            self.sequences.values,
            *(self.fields[n] for n in sorted(self.fields)),
        ]
