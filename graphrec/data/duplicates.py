"""Rows that stand for the same event: within a file, across files, and across updates."""

from collections.abc import Sequence

import numpy as np

from graphrec.data.events import Events, column_hashes

DAY, HOUR = 86_400, 3600
LEAST_UNIX_TIME = 1e8  # in 1973; a smaller number is on some clock of its own
_COMPARED = ("label", "weight", "rating", "amount", "type", "order")


def duplicates(rows: Events, others: np.ndarray | None, files: np.ndarray | None) -> np.ndarray:
    """Marks the rows that repeat an earlier one. The log has times.

    A row with a time finer than a day repeats any that equals it in every column, of which `others`
    is a hash of those that were not read. And where the `files` that the rows came from overlap,
    an event counts as often as the file that has it most often.
    """
    found, places = np.zeros(len(rows), bool), _simultaneous(rows)
    if not len(places):
        return found
    is_coarse = are_whole_days(rows.filled("time"), places)
    keys = _keys(rows, places, _COMPARED) + _feature_keys(rows, places)
    keys += [each[places] for each in (others, files) if each is not None]
    found[places] = (occurrences(keys) > 0) & ~is_coarse
    if files is not None:
        places = places[~found[places]]
        found[places] = resent(rows, places, files[places], _COMPARED)
    return found


def already_held(rows: Events, is_later: np.ndarray, fields: Sequence[str]) -> np.ndarray:
    """Marks the later rows that repeat held ones, in time and in these fields."""
    found, places = np.zeros(len(rows), bool), _simultaneous(rows)
    compared = [name for name in _COMPARED if name in fields]
    found[places] = resent(rows, places, is_later[places], compared)
    return found


def resent(
    rows: Events, places: np.ndarray, exports: np.ndarray, fields: Sequence[str]
) -> np.ndarray:
    """The n-th of an export's equal rows is resent if an earlier export had an n-th as well.

    Where times are only days, rows whose features differ are different events.
    """
    is_coarse = are_whole_days(rows.filled("time"), places)
    keys = _keys(rows, places, fields) + [key * is_coarse for key in _feature_keys(rows, places)]
    return occurrences([*keys, occurrences([*keys, exports])], first_by=exports) > 0


def are_whole_days(times: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Whether each time at these places is a date alone, or a counter that says no more."""
    hours = np.unique(times[:: 1 + len(times) // 10_000] % DAY)
    # Midnight in another zone is one hour of the day in UTC, or two with summer time.
    all_are = np.ptp(hours) % (DAY - HOUR) in (0, HOUR) and not (hours % (HOUR // 2)).any()
    chosen = times[places]
    return (all_are and len(hours) <= 2) | (chosen % DAY == 0) | (chosen < LEAST_UNIX_TIME)


def occurrences(keys: Sequence[np.ndarray], first_by: np.ndarray | None = None) -> np.ndarray:
    """For each row, how many rows with the same keys come before it."""
    order = np.lexsort([*([] if first_by is None else [first_by]), *keys])
    is_first = np.zeros(len(order), bool)
    for key in keys:
        is_first[1:] |= key[order[1:]] != key[order[:-1]]
    places, counts = np.arange(len(order)), np.empty(len(order), np.int64)
    counts[order] = places - np.maximum.accumulate(places * is_first)
    return counts


def _simultaneous(rows: Events) -> np.ndarray:
    """The places of the rows that share their user, item and time with another."""
    return np.union1d(*rows.simultaneous)


def _keys(rows: Events, places: np.ndarray, fields: Sequence[str]) -> list[np.ndarray]:
    users = np.searchsorted(rows.sequences.offsets, places, side="right")
    values = [rows.arrays[name][places] for name in ("time", *fields) if name in rows.arrays]
    return [users, rows.sequences.values[places], *(np.nan_to_num(v, nan=-1e30) for v in values)]


def _feature_keys(rows: Events, places: np.ndarray) -> list[np.ndarray]:
    return column_hashes(rows.columns.take(places)) if rows.columns and len(places) else []
