"""What one caller asks, and many such requests turned into indices at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN, as_text, listed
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
        check_id(self.user, "user")
        checked: dict[str, Any] = {"k": check_count(self.k)}
        for name in LISTS:
            if (ids := getattr(self, name)) is not None:
                checked[name] = list(check_ids(ids, name, ordered=name in ("history", "recent")))
        if self.include_seen is not None:
            checked["include_seen"] = check_flag(self.include_seen, "include_seen")
        checked["explain"] = check_flag(self.explain, "explain")
        _check_context(self.context)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def is_usual(self) -> bool:
        """Whether it is cheap, and can share a batch with others."""
        few = self.k + len(self.block or ()) <= USUAL_LENGTH
        return few and self.allow is None and not self.explain


@dataclass(frozen=True, eq=False)
class EncodedRequests:
    """A row for each request. `unknown` has the skipped ids, by the field that they were in."""

    users: np.ndarray
    histories: Ragged
    allowed: Ragged
    blocked: Ragged
    unknown: list[dict[str, list[str]]]

    @classmethod
    def of(cls, requests: Sequence[Request], log: Interactions) -> "EncodedRequests":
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
        histories = Ragged.joined(held, history, recent) if ids else held
        return cls(users, histories, allowed, blocked, unknown)


def check_count(k: Any) -> int:
    """Return `k` as an int, or refuse it unless it is a whole number of at least 1."""
    number = _unwrapped(k)
    if isinstance(number, bool) or not isinstance(number, int | float) or number % 1 != 0:
        raise GraphrecError(f"k must be a whole number, not {brief(k)}")
    if number < 1:
        raise GraphrecError(f"k must be at least 1, not {k}")
    return int(number)


def check_flag(value: Any, name: str) -> bool:
    """Return the argument `name` as a bool. Text is refused, since "false" would count as true."""
    if not isinstance(flag := _unwrapped(value), int) or flag not in (0, 1):
        raise GraphrecError(f"{name} must be True or False, not {brief(value)}")
    return bool(flag)


def check_id(value: Any, name: str) -> Any:
    """Return the argument `name`, or refuse it unless it is a single id."""
    if _is_collection(value):
        raise GraphrecError(f"{name} must be one id, as text or a number, not {brief(value)}")
    return value


def check_ids(ids: Any, name: str, ordered: bool = False) -> Any:
    """Return the argument `name` as a list or an Arrow array, or refuse it unless it holds ids.

    If their order matters, a set is refused too.
    """
    is_table = hasattr(ids, "columns")  # iterating over a dataframe gives its columns' names
    is_iterable = _is_collection(ids) or isinstance(ids, str)
    if is_table or not is_iterable or isinstance(ids, bytes | bytearray):
        raise GraphrecError(f"{name} must be a list of ids, not {type(ids).__name__}")
    if ordered and isinstance(ids, set | frozenset):
        raise GraphrecError(f"the order of {name} matters, so give a list and not a set")
    if isinstance(ids := listed(ids), list):
        is_plain = all(
            issubclass(kind, str | int | float | np.number) for kind in {*map(type, ids)}
        )
    else:
        is_plain = not pa.types.is_nested(ids.type)
    for each in () if is_plain else ids:
        check_id(each, f"each entry of {name}")
    return ids


def _check_context(context: Any) -> None:
    if context is None:
        return
    if not (isinstance(context, Mapping) and all(isinstance(name, str) for name in context)):
        raise GraphrecError(f"context must map features' names to values, not {brief(context)}")
    for name, value in context.items():
        if isinstance(value, Mapping):
            raise GraphrecError(f"context[{name!r}] must be a value or a list of values")
        if _is_collection(value):
            check_ids(value, f"context[{name!r}]")


def _is_collection(value: Any) -> bool:
    return isinstance(value := _unwrapped(value), Iterable) and not isinstance(value, str)


def _unwrapped(value: Any) -> Any:
    """The Python value inside an Arrow, numpy or torch scalar."""
    if isinstance(value, pa.Scalar):
        return value.as_py()
    return value.item() if getattr(value, "ndim", None) == 0 else value
