"""A log in memory: its events, with their features and origin beside them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import xxhash

from graphrec.config import FeatureKind
from graphrec.data.event_types import DISLIKES, type_key
from graphrec.data.events import Events, column_hashes
from graphrec.data.origin import Origin
from graphrec.data.outcomes import resolve_outcomes
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from graphrec.data.features.context import ContextFeatures
    from graphrec.data.features.fields import Fields, Tokens

COMMON_REPEAT_RATE = 0.1
_MOST_HALVINGS = 30  # caps decay, so an item with only old events keeps its neighbours


@dataclass(frozen=True, eq=False)
class Features:
    """A log's raw features. Each table holds text, with a row for each raw `id`.

    Attributes:
        kinds: the feature kinds that were set explicitly, by column.
        of_items: the log's columns that were declared to describe items.
        files: the files that the tables were read from.
    """

    items: pa.Table | None = None
    users: pa.Table | None = None
    titles: pa.Table | None = None
    kinds: dict[str, FeatureKind] = field(default_factory=dict)
    of_items: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class FittedFeatures:
    """Feature encoders fitted to a training log.

    Attributes:
        new_items: how many items, at the end of the vocabulary, have features but no rows.
        item_columns: the log's columns that describe items.
        item_fields: the encoders of the item features.
        item_tokens: [items, tokens] encoded item features, if there are any.
        context: the encoder of user and context features, if there are any.
    """

    new_items: int
    item_columns: list[str]
    item_fields: "Fields"
    item_tokens: "Tokens | None"
    context: "ContextFeatures | None"


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """A log, as `graphrec.read` returns it. Its length is its number of positive events.

    Args:
        rows: every row, negatives included. A ranker learns from these.
        origin: where the log was read from, and how many rows were left out.
        features: the raw tables of item and user features.
        logged: the rows as they were logged, if returns, clicks or new ratings have changed any.
        fitted: the feature encoders, once they have been fitted for training.
        is_collapsed: whether positives that share a user, an item and a time are one event.
        trained_repeat_rate: overrides `repeat_rate` with the rate that a model was trained with.

    Example:
        >>> log = graphrec.read("events.csv")
        >>> log.items.decode(log.sequences[0])  # the first user's items, oldest first
        >>> log.positives.time  # each event's time, in the order of log.sequences.values
    """

    rows: Events
    origin: Origin = field(default_factory=Origin)
    features: Features = Features()
    logged: Events | None = None
    fitted: FittedFeatures | None = None
    is_collapsed: bool = False
    trained_repeat_rate: float | None = None

    @classmethod
    def of_indices(cls, sequences: Ragged, items: Vocabulary) -> "Interactions":
        """Build a log from lists of indices into `items`. A user's id is their list's number."""
        narrow = Ragged(sequences.values.astype(np.int32), sequences.offsets)
        return cls(Events(Vocabulary.counting(len(sequences)), items, narrow))

    def with_rows(self, rows: Events) -> "Interactions":
        """Return a log of these rows, keeping only this one's origin and raw features."""
        return Interactions(rows, self.origin, self.features)

    def resolved(self, compact: bool = True) -> "Interactions":
        """Apply returns, clicks on impressions and re-ratings to rows that are still as logged.

        With `compact`, users and items that have no row left are dropped.
        """
        rows, origin = resolve_outcomes(self.rows, self.origin)
        if rows is self.rows:
            return self
        rows = rows.compacted() if compact and len(rows) < len(self.rows) else rows
        return Interactions(rows, origin, self.features, logged=self.rows)

    def collapsed(self) -> "Interactions":
        """Merge a user's positives on one item at one time into one event of their total weight.

        Models learn from the result, so that such events are never each other's history or target.
        """
        if not len(self._simultaneous):
            return self
        rows = self.rows if self.rows.are_impressions else self.rows.collapsed()
        return replace(self, rows=rows, is_collapsed=True)

    def __len__(self) -> int:
        return len(self.positives)

    def __repr__(self) -> str:
        return f"{len(self):,} events of {len(self.users):,} users on {len(self.items):,} items"

    @cached_property
    def positives(self) -> Events:
        """The events that graphs and retrievers learn from."""
        positives = self.rows.positives()
        return positives.collapsed() if self.is_collapsed else positives

    @property
    def users(self) -> Vocabulary:
        """The user ids. `users.ids[n]` is the id of user index n."""
        return self.rows.users

    @property
    def items(self) -> Vocabulary:
        """The item ids. `items.ids[n]` is the id of item index n."""
        return self.rows.items

    @property
    def sequences(self) -> Ragged:
        """Each user's positives as item indices, oldest first."""
        return self.positives.sequences

    @property
    def item_counts(self) -> np.ndarray:
        """[items] numbers of positive events."""
        return self.positives.item_counts

    @property
    def logged_rows(self) -> Events:
        """The rows as they were logged, which an update adds to."""
        return self.rows if self.logged is None else self.logged

    @property
    def has_real_negatives(self) -> bool:
        return self.rows.label is not None

    @property
    def trained_items(self) -> int:
        """How many items have rows. The others follow them, and have only features."""
        return len(self.items) - (self.fitted.new_items if self.fitted else 0)

    @property
    def context_features(self) -> "ContextFeatures | None":
        return self.fitted.context if self.fitted else None

    @cached_property
    def item_sets(self) -> Ragged:
        """Each user's distinct items, in index order."""
        return self.sequences.as_sets()

    @cached_property
    def repeat_rate(self) -> float:
        """The share of a user's events that are on an item they had at an earlier time.

        It is the mean over users, so a few bots cannot move it.
        """
        if self.trained_repeat_rate is not None:
            return self.trained_repeat_rate
        owners = np.searchsorted(self.sequences.offsets, self._simultaneous, side="right") - 1
        events = self.sequences.lengths - np.bincount(owners, minlength=len(self.sequences))
        active = events > 0
        distinct = self.sequences.count_distinct()[active]
        return float(1 - np.mean(distinct / events[active])) if active.any() else 0

    @property
    def repeats_are_common(self) -> bool:
        """Whether what a user has had before is worth recommending again."""
        return self.repeat_rate > COMMON_REPEAT_RATE

    @cached_property
    def latest_time(self) -> float | None:
        """The time of the latest event. One in the future does not count, unless all are."""
        if (times := self.positives.time) is None:
            return None
        is_past = times <= time.time() + 86_400
        return float(times.max(where=is_past if is_past.any() else True, initial=-np.inf))

    def are_disliked(self) -> np.ndarray | None:
        """Return a [rows] mask of explicit dislikes, or None if there are none.

        A dislike is a negative row with a rating, or with an event type such as `dislike`.
        """
        if (rows := self.rows).label is None:
            return None
        found = np.zeros(len(rows), bool)
        if rows.rating is not None:  # beside other labels, a 0 may stand for no rating
            found = (rows.rating > 0) | ("rating_above" in self.origin.settings)
        if rows.type is not None:
            is_dislike = np.array([type_key(n) in DISLIKES for n in self.origin.type_weights])
            found |= is_dislike[rows.type]
        return found if (found := found & ~rows.filled("label")).any() else None

    def edge_weights(self, half_life: float | None) -> np.ndarray | None:
        """Return [positives] weights for building a graph, or None if they are all 1.

        An event's weight is halved for each `half_life` days of its age. Age is measured from the
        start of the half-life period that holds the latest event, so that adding events seldom
        changes the weights of earlier ones.
        """
        return self.positives.weight if half_life is None else self._faded(half_life, np.floor)

    def popularity(self, half_life: float | None = None) -> np.ndarray:
        """Return [items] sums of event weights, each halved per `half_life` days of its age."""
        weights = self.positives.weight if half_life is None else self._faded(half_life, float)
        if weights is None:
            return self.item_counts
        return np.bincount(self.sequences.values, weights, len(self.items)).astype(np.float32)

    def fingerprint(self) -> str:
        """Return a hash of the events and features, whatever files they were read from."""
        tables, features = [self.rows, self.logged], self.features
        facts = [each.fingerprint() for each in tables if each is not None]
        text = f"{facts}{sorted(features.kinds.items())}{features.of_items}"
        digest = xxhash.xxh3_128(text.encode())
        for table in filter(None, (features.items, features.users)):
            digest.update(f"{table.column_names}".encode())
            digest.update(np.array(column_hashes(table)).tobytes())
        return digest.hexdigest()

    @property
    def _simultaneous(self) -> np.ndarray:
        """The positions of the positives that repeat an earlier one's user, item and time."""
        if self.rows.histories is not None:  # the times of a pre-joined history are only bounds
            return np.empty(0, np.int64)
        return self.positives.simultaneous[0]

    def _faded(self, half_life: float, rounded: Callable[[float], float]) -> np.ndarray:
        """Return [positives] time-decayed weights.

        `rounded` maps the latest time, in half-lives, to the time that ages are measured from.
        """
        if (times := self.positives.time) is None or (latest := self.latest_time) is None:
            raise GraphrecError("graph.half_life needs a time column")
        seconds = half_life * 86_400
        periods, now = times.clip(max=latest) / seconds, latest / seconds
        decayed = np.exp2((periods - rounded(now)).clip(-_MOST_HALVINGS), dtype=np.float32)
        return decayed if self.positives.weight is None else decayed * self.positives.weight
