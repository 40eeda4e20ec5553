"""Finding rows that record the same event: within a file, across files, and across updates."""

from collections.abc import Sequence

import numpy as np

from graphrec.data.events import Events, column_hashes

DAY, HOUR = 86_400, 3600
LEAST_UNIX_TIME = 1e8  # in 1973; a smaller number is a counter, not a Unix time
_COMPARED = ("label", "weight", "rating", "amount", "type", "order")


def duplicates(rows: Events, others: np.ndarray | None, files: np.ndarray | None) -> np.ndarray:
    """Return a [rows] mask of the rows that duplicate an earlier one. The log must have times.

    A row whose time is finer than a day is a duplicate if an earlier row equals it in every column.
    Where files overlap, an event is kept as often as the file that has it most often.

    Args:
        others: [rows] hashes of the columns that were not read, or None if there are none.
        files: [rows] number of the file that each row came from, or None for a single file.
    """
    found, positions = np.zeros(len(rows), bool), _simultaneous(rows)
    if not len(positions):
        return found
    is_coarse = are_whole_days(rows.filled("time"), positions)
    keys = _keys(rows, positions, _COMPARED) + _feature_keys(rows, positions)
    keys += [each[positions] for each in (others, files) if each is not None]
    found[positions] = (occurrences(keys) > 0) & ~is_coarse
    if files is not None:
        positions = positions[~found[positions]]
        found[positions] = resent(rows, positions, files[positions], _COMPARED)
    return found


def already_held(rows: Events, is_later: np.ndarray, fields: Sequence[str]) -> np.ndarray:
    """Return a [rows] mask of an update's rows that the log already has.

    `is_later` marks the update's rows. Rows are compared on user, item, time and `fields`.
    """
    found, positions = np.zeros(len(rows), bool), _simultaneous(rows)
    compared = [name for name in _COMPARED if name in fields]
    found[positions] = resent(rows, positions, is_later[positions], compared)
    return found


def resent(
    rows: Events, subset: np.ndarray, exports: np.ndarray, fields: Sequence[str]
) -> np.ndarray:
    """Return a mask over `subset` of the rows that an earlier export already contained.

    `exports` has the export number of each of those rows. The n-th of an export's equal rows is
    resent if an earlier export also had an n-th. Rows are compared on user, item, time and
    `fields`, and where times are only dates, on their features too.
    """
    is_coarse = are_whole_days(rows.filled("time"), subset)
    keys = _keys(rows, subset, fields) + [key * is_coarse for key in _feature_keys(rows, subset)]
    return occurrences([*keys, occurrences([*keys, exports])], first_by=exports) > 0


def are_whole_days(times: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return whether each of `times[positions]` is too coarse to identify an event.

    That is so for a date with no time of day, and for a counter that is not a Unix time.
    """
    hours = np.unique(times[:: 1 + len(times) // 10_000] % DAY)
    # Midnight in another zone is one hour of the day in UTC, or two with summer time.
    all_are = np.ptp(hours) % (DAY - HOUR) in (0, HOUR) and not (hours % (HOUR // 2)).any()
    chosen = times[positions]
    return (all_are and len(hours) <= 2) | (chosen % DAY == 0) | (chosen < LEAST_UNIX_TIME)


def occurrences(keys: Sequence[np.ndarray], first_by: np.ndarray | None = None) -> np.ndarray:
    """Count, for each row, the earlier rows that equal it in every key.

    Rows are taken in ascending order of `first_by` if it is given, or else in their own order.
    """
    order = np.lexsort([*([] if first_by is None else [first_by]), *keys])
    is_first = np.zeros(len(order), bool)
    for key in keys:
        is_first[1:] |= key[order[1:]] != key[order[:-1]]
    positions, counts = np.arange(len(order)), np.empty(len(order), np.int64)
    counts[order] = positions - np.maximum.accumulate(positions * is_first)
    return counts


def _simultaneous(rows: Events) -> np.ndarray:
    """Return the positions of the rows that share their user, item and time with another."""
    return np.union1d(*rows.simultaneous)


def _keys(rows: Events, positions: np.ndarray, fields: Sequence[str]) -> list[np.ndarray]:
    """Return arrays to compare these rows on: user, item, time and `fields`. NaN equals NaN."""
    users = np.searchsorted(rows.sequences.offsets, positions, side="right")
    values = [rows.arrays[name][positions] for name in ("time", *fields) if name in rows.arrays]
    return [users, rows.sequences.values[positions], *(np.nan_to_num(v, nan=-1e30) for v in values)]


def _feature_keys(rows: Events, positions: np.ndarray) -> list[np.ndarray]:
    return column_hashes(rows.columns.take(positions)) if rows.columns and len(positions) else []
