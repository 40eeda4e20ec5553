"""Holding events out, so that nothing trained can depend on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphrec.config import SplitKind
from graphrec.data.examples import Examples
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, ranges
from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError

TRAIN, VALIDATION, TEST = 0, 1, 2
SHARES = (0.8, 0.9)  # where validation and test begin
# Enough for a standard error of AUC near 0.001 and 0.0004; larger parts are sampled.
MAX_EXAMPLES = {VALIDATION: 100_000, TEST: 1_000_000}


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out events in the training log's item indices.

    Each has one negative, which is `UNKNOWN` if its user has had every item.
    """

    examples: Examples
    cold_users: np.ndarray

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def cold_items(self) -> np.ndarray:
        return self.examples.candidates[:, 0] == UNKNOWN

    @cached_property
    def pairs(self) -> "HeldOut":
        """The events that have a negative."""
        paired = self.examples.candidates[:, 1] != UNKNOWN
        return HeldOut(self.examples[paired], self.cold_users[paired])


@dataclass(frozen=True, eq=False)
class Split:
    """`train` is a log of its own: its vocabularies, counts and graph know no held-out event."""

    kind: str
    train: Interactions
    validation: HeldOut
    test: HeldOut

    def require_held_out(self, with_negatives: bool) -> None:
        if not all(each.pairs if with_negatives else each for each in (self.validation, self.test)):
            raise GraphrecError(
                f"the {self.kind!r} split leaves nothing to validate or test on; "
                "it takes users with three events, and for a ranker items that they have not had"
            )


def split(log: Interactions, kind: SplitKind = "auto") -> Split:
    """Split the same way, with the same negatives, for every model and seed."""
    if kind == "auto":
        timed = "time" in log.fields and np.unique(_by_time(log)).size == 3
        kind = "time" if timed else "last"
    parts = {"last": _by_last_events, "time": _by_time, "user": _by_user}[kind](log)
    train = log.where(parts == TRAIN)
    return Split(kind, train, *(_hold_out(log, train, parts, part) for part in (VALIDATION, TEST)))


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
    earlier = log.where(parts == TRAIN)
    return earlier, _hold_out(log, earlier, parts, VALIDATION)


def _by_last_events(log: Interactions) -> np.ndarray:
    parts = np.full(len(log), TRAIN, np.int8)
    ends = log.sequences.offsets[1:][log.sequences.lengths >= 3]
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


def _hold_out(log: Interactions, train: Interactions, parts: np.ndarray, part: int) -> HeldOut:
    num_items, rng = len(train.items), np.random.default_rng(part)
    items = train.items.encode(log.items.ids)[log.sequences.values]
    # Later parts are cut off first, so they cannot even steer which negatives are drawn.
    so_far = parts <= part
    sequences = Ragged(items, log.sequences.offsets).where(so_far)
    examples = Examples.of_events(sequences)[parts[so_far] == part]
    seen = examples.sequences.as_sets()
    if len(examples) > MAX_EXAMPLES[part]:
        examples = examples[np.sort(rng.choice(len(examples), MAX_EXAMPLES[part], replace=False))]
    cold = train.users.encode(log.users.ids) == UNKNOWN
    return HeldOut(examples.with_negatives(seen, num_items, 1, rng), cold[examples.users])
