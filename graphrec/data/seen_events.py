"""Which events a file of vectors was learned from, so that held-out ones can be recognised."""

import json
from dataclasses import dataclass

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.sessions import joined_sessions
from graphrec.jit import kernel, scramble

_SAMPLED_PAIRS = 8192
_EVERY_HASH = 2**64 - 1


@dataclass(frozen=True, eq=False)
class SeenEvents:
    """A sample of a log's distinct user-item pairs: those with the smallest hashes.

    A pair whose hash is no greater than the last is in the log only if it is in the sample, so two
    logs can be compared on the same small share of all pairs.
    """

    hashes: np.ndarray
    until: float | None  # the time of the log's latest event

    @classmethod
    def of(cls, log: Interactions) -> "SeenEvents":
        share = min(1, 4 * _SAMPLED_PAIRS / max(int(log.sequences.count_distinct().sum()), 1))
        hashes = _pair_hashes(log, min(int(share * 2**64), _EVERY_HASH))[:_SAMPLED_PAIRS]
        return cls(hashes, log.latest_time)

    def to_json(self) -> str:
        return json.dumps({"until": self.until, "hashes": self.hashes.tolist()})

    @classmethod
    def from_json(cls, text: str | bytes) -> "SeenEvents":
        facts = json.loads(text)
        return cls(np.array(facts["hashes"], np.uint64), facts["until"])

    def include_held_out(self, log: Interactions, train: Interactions) -> bool:
        """Return whether the sample has a pair that is in `log` but not in its `train` part."""
        if self.until is not None and log.rows.time is not None:  # a later repeat is unseen
            log = log.with_rows(log.rows.filter_rows(log.rows.time <= self.until))
        limit = int(self.hashes.max(initial=0))
        held_out = np.setdiff1d(_pair_hashes(log, limit), _pair_hashes(train, limit))
        return bool(np.isin(held_out, self.hashes).any())


def _pair_hashes(log: Interactions, limit: int) -> np.ndarray:
    """Return the distinct hashes of the log's positive user-item pairs up to `limit`, ascending."""
    events = joined_sessions(log.positives, log.origin.session_gap)
    users, items, lists = events.users.hashes(), events.items.hashes(), events.sequences
    return np.unique(_hashed(users, items, lists.values, lists.offsets, np.uint64(limit)))


@kernel
def _hashed(
    users: np.ndarray, items: np.ndarray, values: np.ndarray, offsets: np.ndarray, limit: np.uint64
) -> np.ndarray:
    found, size = np.empty(len(values), np.uint64), 0  # only the pages in use take memory
    for user, key in enumerate(users):
        for item in values[offsets[user] : offsets[user + 1]]:
            found[size] = scramble(scramble(key) + items[item])
            size += found[size] <= limit
    return found[:size]
