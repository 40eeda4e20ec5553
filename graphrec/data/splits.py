"""Holding events out, so that nothing trained can depend on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphrec.config import SplitKind
from graphrec.data.features.fitting import fit_features
from graphrec.data.impressions import Impressions
from graphrec.data.interactions import Interactions
from graphrec.data.outcomes import resolved
from graphrec.data.ragged import Ragged, ranges
from graphrec.data.sampling.examples import Examples
from graphrec.data.sampling.negatives import draw_negatives
from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError

TRAIN, VALIDATION, TEST = 0, 1, 2
SHARES = (0.8, 0.9)  # where validation and test begin
# Enough for a standard error of AUC near 0.001 and 0.0004; larger parts are sampled.
MAX_EXAMPLES = {VALIDATION: 100_000, TEST: 1_000_000}


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out rows in the training log's item indices.

    Unless negatives are real, each has one drawn, unless there was none to draw.
    """

    examples: Examples
    cold_users: np.ndarray
    cold_items: np.ndarray
    has_negative: np.ndarray

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut(*(each[rows] for each in self._columns))

    @property
    def _columns(self) -> tuple[Any, ...]:
        return self.examples, self.cold_users, self.cold_items, self.has_negative

    @cached_property
    def pairs(self) -> "HeldOut":
        """What a ranker is judged on; nothing, unless there are both positives and negatives."""
        if (clicked := self.examples.clicked) is None:
            return self[self.has_negative]
        return self[np.full(len(self), clicked.any() and not clicked.all())]

    @cached_property
    def events(self) -> "HeldOut":
        """The positives, which are ranked against the catalogue."""
        return self if self.examples.clicked is None else self[self.examples.clicked]


@dataclass(frozen=True, eq=False)
class Split:
    """`train` is a log of its own: its vocabularies, counts and graph know no held-out event."""

    kind: str
    train: Interactions
    validation: HeldOut
    test: HeldOut

    def require_held_out(self, with_negatives: bool) -> None:
        if not all(
            each.pairs if with_negatives else each.events for each in (self.validation, self.test)
        ):
            raise GraphrecError(
                f"the {self.kind!r} split leaves nothing to validate or test on; "
                "it takes users with three events, and for a ranker negatives too"
            )


def split(log: Interactions, kind: SplitKind = "auto") -> Split:
    """Split the same way, with the same negatives, for every model and seed."""
    rows = log.rows
    if kind == "auto":
        timed = "time" in rows.fields and np.unique(_by_time(rows)).size == 3
        # In unknown order, one pre-joined row's history may hold another's item.
        kind = "time" if timed else "user" if "history" in rows.fields else "last"
    # By time, the rows are cut as they were logged: a later return must not reach training.
    rows, as_logged = (log.logged_rows, True) if kind == "time" else (_as_events(rows), False)
    parts = {"last": _by_last_events, "time": _by_time, "user": _by_user}[kind](rows)
    train = _training(rows, parts, as_logged)
    held_out = (_hold_out(rows, train, parts, part, as_logged) for part in (VALIDATION, TEST))
    return Split(kind, train, *held_out)


def hold_out_latest(log: Interactions, wanted: int) -> tuple[Interactions, HeldOut]:
    """The log without about `wanted` of its users' latest events, and those events.

    A user with three or more events gives at least one, and beyond that at most a tenth.
    """
    lengths = log.sequences.lengths
    givers = np.random.default_rng(0).permutation(np.flatnonzero(lengths >= 3))[:wanted]
    given = np.zeros(len(lengths), np.int64)
    given[givers] = np.clip(lengths[givers] // 10, 1, wanted // max(len(givers), 1))
    parts = np.full(len(log), TRAIN, np.int8)
    parts[ranges(log.sequences.offsets[1:] - given, given)] = VALIDATION
    earlier = _training(log, parts)
    return earlier, _hold_out(log, earlier, parts, VALIDATION)


def with_fewer_users(train: Interactions, share: float) -> Interactions:
    """With the rows of a random share of its users. Indices stay, so held-out rows still fit."""
    if share >= 1:
        return train
    rows, order = train.rows, np.random.default_rng(0).permutation(len(train.users))
    kept = rows.keeping((order < max(1, share * len(order)))[rows.sequences.owners()])
    return replace(kept.positives().collapsed(), items=train.items, described=train.described)


def _as_events(rows: Interactions) -> Interactions:
    """A labelled row's history is strictly earlier, so only other logs need collapsing."""
    return rows if isinstance(rows, Impressions) else rows.collapsed()


def _training(rows: Interactions, parts: np.ndarray, as_logged: bool = False) -> Interactions:
    own = rows.where(parts == TRAIN)
    if not len(train := (resolved(own) if as_logged else own).positives()):
        raise GraphrecError("the split leaves no positive to train on")
    later = [rows.keeping(parts == part) for part in (VALIDATION, TEST) if rows.columns]
    return fit_features(
        train, later, rows.described.item_columns if rows.described else None
    ).collapsed()


def _by_last_events(log: Interactions) -> np.ndarray:
    """What was shown together is held out together."""
    if isinstance(log, Impressions):
        begins = log.moments() == np.arange(len(log))
        return _last_two(log.sequences.where(begins))[np.cumsum(begins) - 1]
    return _last_two(log.sequences)


def _last_two(sequences: Ragged) -> np.ndarray:
    parts = np.full(len(sequences.values), TRAIN, np.int8)
    ends = sequences.offsets[1:][sequences.lengths >= 3]
    parts[ends - 2], parts[ends - 1] = VALIDATION, TEST
    return parts


def _by_time(log: Interactions) -> np.ndarray:
    if "time" not in log.fields:
        raise GraphrecError("the 'time' split needs a time column; use 'last' or 'user'")
    times = log.fields["time"]
    last_times = np.quantile(times, SHARES, method="inverted_cdf")
    return np.searchsorted(last_times, times).astype(np.int8)


def _by_user(log: Interactions) -> np.ndarray:
    order = np.random.default_rng(0).permutation(len(log.users))
    parts = np.searchsorted(np.multiply(SHARES, len(order)), order, side="right")
    return np.repeat(parts.astype(np.int8), log.sequences.lengths)


def _hold_out(
    log: Interactions, train: Interactions, parts: np.ndarray, part: int, as_logged: bool = False
) -> HeldOut:
    # Later parts are cut off first, so they cannot even steer which negatives are drawn.
    rows, rng = log.keeping(parts <= part), np.random.default_rng(part)
    is_wanted = parts[parts <= part] == part
    if as_logged:
        start = rows.fields["time"][is_wanted].min(initial=np.inf)
        rows = _as_events(resolved(rows, compact=False))
        is_wanted = rows.fields["time"] >= start
    if len(wanted := np.flatnonzero(is_wanted)) > MAX_EXAMPLES[part]:
        wanted = wanted[np.sort(rng.choice(len(wanted), MAX_EXAMPLES[part], replace=False))]
    indices = train.items.encode(log.items.ids)
    examples = Examples.of_rows(rows.renumbered(train.items, indices), train.profiles, wanted)
    is_new = (indices == UNKNOWN) | (indices >= train.trained_items)
    cold_users = (train.users.encode(log.users.ids) == UNKNOWN)[examples.users]
    cold_items, has_negative = is_new[rows.sequences.values[wanted]], np.ones(len(wanted), bool)
    if examples.clicked is None:
        # A negative is of its positive's kind, so that the kind alone never tells them apart.
        negatives, had = np.full(len(wanted), UNKNOWN), rows.positives().sequences
        for pool, own in ((~is_new, ~cold_items), (is_new & (rows.mentions() > 0), cold_items)):
            drawn = _unseen_among(pool, had, examples.users[own], rng)
            negatives[own], has_negative[own] = indices[drawn], drawn != UNKNOWN
        are_repeats, others = examples.repeats(rng)
        negatives = np.where(are_repeats, others, negatives)
        has_negative = np.where(are_repeats, negatives != UNKNOWN, has_negative)
        examples = replace(examples, candidates=np.column_stack([examples.candidates, negatives]))
    return HeldOut(examples, cold_users, cold_items, has_negative)


def _unseen_among(
    pool: np.ndarray, had: Ragged, users: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each user, an item that `pool` marks and that they have not had, or `UNKNOWN`."""
    members, places = np.flatnonzero(pool), np.cumsum(pool, dtype=np.int32) - 1
    seen = Ragged(places[had.values], had.offsets).where(pool[had.values]).as_sets()
    return np.append(members, UNKNOWN)[draw_negatives(seen, users, len(members), 1, rng)[:, 0]]
