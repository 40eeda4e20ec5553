"""What one caller asks, and many such requests turned into indices at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN, as_text
from graphrec.errors import GraphrecError

LISTS = ("history", "recent", "allow", "block")
USUAL_LENGTH = 500


@dataclass(frozen=True)
class Request:
    """The arguments of `Recommender.recommend`."""

    user: Any = None
    history: Sequence[Any] | None = None
    recent: Sequence[Any] | None = None
    k: int = 10
    include_seen: bool | None = None
    allow: Sequence[Any] | None = None
    block: Sequence[Any] | None = None
    explain: bool = False
    context: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if (self.user is None) == (self.history is None):
            raise GraphrecError("give either a user or a history")
        check_count(self.k)

    @property
    def is_usual(self) -> bool:
        """Whether it is cheap, and can share a batch with others."""
        few = self.k + len(self.block or ()) <= USUAL_LENGTH
        return few and self.allow is None and not self.explain


@dataclass(frozen=True, eq=False)
class Resolved:
    """A row for each request. `unknown` has the skipped ids, by the field that they were in."""

    histories: Ragged
    allowed: Ragged
    blocked: Ragged
    unknown: list[dict[str, list[str]]]

    @classmethod
    def of(cls, requests: Sequence[Request], log: Interactions) -> "Resolved":
        unknown: list[dict[str, list[str]]] = [{} for _ in requests]
        users = log.users.find(["" if each.user is None else each.user for each in requests])
        for row in np.flatnonzero(users == UNKNOWN).tolist():
            if requests[row].user is not None:
                unknown[row]["user"] = [as_text(requests[row].user)]
        lengths = log.sequences.lengths[users] * (users != UNKNOWN)
        held = log.sequences.spans(log.sequences.offsets[users], lengths)

        lists = [getattr(each, name) or () for name in LISTS for each in requests]
        ids = [id for each in lists for id in each]
        indices = log.items.find(ids) if ids else np.empty(0, np.int32)
        every = Ragged.from_lengths(indices, np.fromiter(map(len, lists), np.int64))
        strangers = np.flatnonzero(indices == UNKNOWN)
        for place, owner in zip(strangers, every.owners()[strangers], strict=True):
            field, row = divmod(owner, len(requests))
            unknown[row].setdefault(LISTS[field], []).append(as_text(ids[place]))
        every = every.where(indices != UNKNOWN)
        history, recent, allowed, blocked = map(
            every.rows, np.arange(len(lists)).reshape(len(LISTS), -1)
        )
        return cls(Ragged.joined(held, history, recent) if ids else held, allowed, blocked, unknown)


def check_count(k: int) -> int:
    if k < 1:
        raise GraphrecError(f"k must be at least 1, not {k}")
    return k
