"""Checks on the arguments that Python callers pass, so that none is taken for something else."""

from collections.abc import Iterable, Mapping
from reprlib import repr as brief
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.data.vocabulary import listed
from graphrec.errors import GraphrecError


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
        kinds = {*map(type, ids)}
        is_plain = all(issubclass(kind, str | int | float | np.number) for kind in kinds)
    else:
        is_plain = not pa.types.is_nested(ids.type)
    for each in () if is_plain else ids:
        check_id(each, f"each entry of {name}")
    return ids


def check_context(context: Any) -> None:
    """Raise unless `context` is None or maps feature names to values or lists of values."""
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
    """Return the Python value of an Arrow, numpy or torch scalar, and anything else as it is."""
    if isinstance(value, pa.Scalar):
        return value.as_py()
    return value.item() if getattr(value, "ndim", None) == 0 else value
