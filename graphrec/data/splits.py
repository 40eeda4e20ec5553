"""Splitting a log into training and held-out events, with no leak from the held-out ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graphrec.config import SplitKind
from graphrec.data.events import Events
from graphrec.data.fit_features import fit_features
from graphrec.data.interactions import Interactions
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
    """N held-out rows, in the training log's user and item indices.

    If the log has no real negatives, each example has a sampled one as its second candidate.

    Attributes:
        users: [N] user indices in the whole log, which tell apart users that training lacks.
        cold_items: [N] whether the row's item is one that has no training rows.
        has_negative: [N] false where no negative could be sampled.
    """

    examples: Examples
    users: np.ndarray  # as the whole log numbers them, which tells new users apart
    cold_items: np.ndarray
    has_negative: np.ndarray

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, rows: np.ndarray) -> "HeldOut":
        arrays = self.users, self.cold_items, self.has_negative
        return HeldOut(self.examples[rows], *(each[rows] for each in arrays))

    @property
    def cold_users(self) -> np.ndarray:
        return self.examples.users == UNKNOWN

    @cached_property
    def pairs(self) -> "HeldOut":
        """The rows to evaluate a ranker on. Empty unless there are positives and negatives."""
        if (clicked := self.examples.clicked) is None:
            return self[self.has_negative]
        return self[np.full(len(self), clicked.any() and not clicked.all())]

    @cached_property
    def events(self) -> "HeldOut":
        """The positives, which are ranked against the catalogue."""
        return self if self.examples.clicked is None else self[self.examples.clicked]


@dataclass(frozen=True, eq=False)
class Split:
    """The training, validation and test parts of a log.

    `train` is a log of its own, so no held-out event is in its counts or graph.
    """

    kind: str
    train: Interactions
    validation: HeldOut
    test: HeldOut

    def require_held_out(self, with_negatives: bool) -> None:
        """Raise if validation or test has nothing to evaluate on."""
        parts = self.validation, self.test
        if not all(each.pairs if with_negatives else each.events for each in parts):
            raise GraphrecError(
                f"the {self.kind!r} split leaves nothing to validate or test on; "
                "it takes users with three events, and for a ranker negatives too"
            )


def split(log: Interactions, kind: SplitKind = "auto") -> Split:
    """Divide a log into training, validation and test events, the same way for every model."""
    if kind == "auto":
        timed = log.rows.time is not None and np.unique(_by_time(log.logged_rows)).size == 3
        # In unknown order, one pre-joined row's history may hold another's item.
        kind = "time" if timed else "last" if log.rows.history is None else "user"
    # By time, the rows are cut as they were logged: a later return must not reach training.
    as_logged = kind == "time"
    log = replace(log, rows=log.logged_rows) if as_logged else log.collapsed()
    parts = {"last": _by_last_events, "time": _by_time, "user": _by_user}[kind](log.rows)
    train = _training(log, parts, as_logged)
    held_out = (_hold_out(log, train, parts, part, as_logged) for part in (VALIDATION, TEST))
    return Split(kind, train, *held_out)


def hold_out_latest(log: Interactions, wanted: int) -> tuple[Interactions, HeldOut]:
    """Hold out about `wanted` of the users' latest positives. Returns the rest, and those.

    Up to `wanted` random users with three or more events each give their last event, or more up to
    a tenth of their events.
    """
    log, lengths = replace(log, rows=log.positives), log.sequences.lengths
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(lengths >= 3))[:wanted]
    counts = np.zeros(len(lengths), np.int64)
    counts[chosen] = np.clip(lengths[chosen] // 10, 1, wanted // max(len(chosen), 1))
    parts = np.full(len(log), TRAIN, np.int8)
    parts[ranges(log.sequences.offsets[1:] - counts, counts)] = VALIDATION
    earlier = _training(log, parts)
    return earlier, _hold_out(log, earlier, parts, VALIDATION)


def with_fewer_users(train: Interactions, share: float) -> Interactions:
    """Keep the rows of a random share of users. Indices stay, so held-out rows still apply."""
    if share >= 1:
        return train
    rows, order = train.rows, np.random.default_rng(0).permutation(len(train.users))
    is_kept = order < max(1, share * len(order))
    return replace(train, rows=rows.filter_rows(is_kept[rows.sequences.owners()]))


def _training(log: Interactions, parts: np.ndarray, as_logged: bool = False) -> Interactions:
    """Build the training log from the rows whose part is `TRAIN`, and fit its features."""
    train = log.with_rows(log.rows.where(parts == TRAIN))
    if not len(train := train.resolved() if as_logged else train):
        raise GraphrecError("the split leaves no positive to train on")
    later = [log.rows.filter_rows(parts == part) for part in (VALIDATION, TEST) if log.rows.columns]
    return fit_features(train, later, log.fitted.item_columns if log.fitted else None).collapsed()


def _by_last_events(rows: Events) -> np.ndarray:
    """Return [rows] parts, holding out the last two events of each user with three or more.

    Impressions that were shown together count as one event.
    """
    begins = rows.history_ends() == np.arange(len(rows))
    events = rows.sequences.where(begins)
    parts = np.full(len(events.values), TRAIN, np.int8)
    ends = events.offsets[1:][events.lengths >= 3]
    parts[ends - 2], parts[ends - 1] = VALIDATION, TEST
    return parts[np.cumsum(begins) - 1]


def _by_time(rows: Events) -> np.ndarray:
    """Return [rows] parts, cut at the `SHARES` quantiles of time."""
    if (times := rows.time) is None:
        raise GraphrecError("the 'time' split needs a time column; use 'last' or 'user'")
    last_times = np.quantile(times, SHARES, method="inverted_cdf")
    return np.searchsorted(last_times, times).astype(np.int8)


def _by_user(rows: Events) -> np.ndarray:
    """Return [rows] parts, assigning whole users at random by `SHARES`."""
    order = np.random.default_rng(0).permutation(len(rows.users))
    parts = np.searchsorted(np.multiply(SHARES, len(order)), order, side="right")
    return np.repeat(parts.astype(np.int8), rows.sequences.lengths)


def _hold_out(
    log: Interactions, train: Interactions, parts: np.ndarray, part: int, as_logged: bool = False
) -> HeldOut:
    """Build the examples of one held-out `part`, sampling negatives if the log has none."""
    # Later parts are cut off first, so they cannot even steer which negatives are drawn.
    so_far, rng = log.with_rows(log.rows.filter_rows(parts <= part)), np.random.default_rng(part)
    is_wanted = parts[parts <= part] == part
    if as_logged:
        start = so_far.rows.filled("time")[is_wanted].min(initial=np.inf)
        so_far = so_far.resolved(compact=False).collapsed()
        is_wanted = so_far.rows.filled("time") >= start
    if len(wanted := np.flatnonzero(is_wanted)) > MAX_EXAMPLES[part]:
        wanted = wanted[np.sort(rng.choice(len(wanted), MAX_EXAMPLES[part], replace=False))]
    rows, indices = so_far.rows, train.items.encode(log.items.ids)
    renumbered = rows.renumbered(train.items, indices)
    in_training_terms = replace(so_far, rows=renumbered, fitted=train.fitted)
    examples = Examples.of_rows(in_training_terms, wanted)
    is_new = (indices == UNKNOWN) | (indices >= train.trained_items)
    users = train.users.encode(log.users.ids)[examples.users]
    cold_items, has_negative = is_new[rows.sequences.values[wanted]], np.ones(len(wanted), bool)
    if examples.clicked is None:
        # A negative is warm, cold or a repeat as its positive is, so that cannot reveal it.
        negatives, had = np.full(len(wanted), UNKNOWN), so_far.sequences
        for pool, own in ((~is_new, ~cold_items), (is_new & (rows.mentions() > 0), cold_items)):
            drawn = _unseen_among(pool, had, examples.users[own], rng)
            negatives[own], has_negative[own] = indices[drawn], drawn != UNKNOWN
        are_repeats, others = examples.repeats(rng)
        negatives = np.where(are_repeats, others, negatives)
        has_negative = np.where(are_repeats, negatives != UNKNOWN, has_negative)
        examples = replace(examples, candidates=np.column_stack([examples.candidates, negatives]))
    return HeldOut(replace(examples, users=users), examples.users, cold_items, has_negative)


def _unseen_among(
    pool: np.ndarray, had: Ragged, users: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw for each user an item that `pool` marks and that they have not had, or `UNKNOWN`."""
    members, indices = np.flatnonzero(pool), np.cumsum(pool, dtype=np.int32) - 1
    seen = Ragged(indices[had.values], had.offsets).where(pool[had.values]).as_sets()
    return np.append(members, UNKNOWN)[draw_negatives(seen, users, len(members), 1, rng)[:, 0]]
