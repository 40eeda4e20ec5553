"""Detecting impossible timestamps, such as the year 1, the year 9999, or a broken clock's."""

import time

import numpy as np

from graphrec.data.duplicates import LEAST_UNIX_TIME

_YEAR = 365 * 86_400
_EARLIEST, _LATEST = -69 * _YEAR, 230 * _YEAR  # 1901 and 2199
_BEFORE_ANY_LOG = 10 * _YEAR  # 1980


def false_times(times: np.ndarray, are_dates: bool = False) -> np.ndarray:
    """Return a mask of the times that are 0, impossible, or far outside the log's range.

    A counter has no impossible values, so the full check applies only if at least half of the times
    look like Unix times, or if the caller says that they `are_dates`.
    """
    sample = times[:: 1 + len(times) // 100_000]
    possible = sample[(sample > _EARLIEST) & (sample < _LATEST) & (np.abs(sample) > 86_400)]
    if not (are_dates or 2 * np.sum(possible >= LEAST_UNIX_TIME) >= len(sample)):
        has_unix_times = (possible >= LEAST_UNIX_TIME).any()
        return times < _EARLIEST if has_unix_times else np.zeros(len(times), bool)
    earliest, latest = float(_EARLIEST), float(_LATEST)
    if len(possible):
        shares = (0.005, 0.25, 0.5, 0.75, 0.995)
        first, low, middle, high, last = np.quantile(possible, shares, method="nearest")
        earliest = max(earliest, min(_BEFORE_ANY_LOG, low - 5 * (high - low)))
        latest = min(latest, last + max(_YEAR, last - max(first, earliest)))
        if middle <= (now := time.time()):
            latest = min(latest, now + _YEAR)
    return (times < earliest) | (times > latest) | (times == 0)
