"""Detecting catalogue columns that were computed from the log itself, such as total sales."""

import numpy as np
import pyarrow as pa

from graphrec.data.events import Events
from graphrec.data.features.fields import MOSTLY
from graphrec.data.features.numerals import numbers_in
from graphrec.data.interactions import Interactions
from graphrec.data.vocabulary import UNKNOWN

_MIN_CORRELATION = 0.7  # a rank correlation
_STANDARD_ERRORS = 4  # so that a small catalogue loses no column by chance


def columns_that_track_events(table: pa.Table, log: Interactions, kind: str) -> list[str]:
    """Return the numeric columns that have a high rank correlation with the log's event counts.

    `kind` is "items" or "users". Such a column leaks the held-out events, and the events that come
    after any training row.
    """
    rows, found, statistics = log.rows, [], None
    indices = getattr(rows, kind).encode(table["id"])
    known = indices != UNKNOWN
    for name in table.column_names[1:]:
        cells = table[name].combine_chunks().filter(known)
        if np.isnan(numbers_in(cells.drop_null()[:100])).sum() > 100 * (1 - MOSTLY):
            continue
        numbers, statistics = numbers_in(cells), statistics or _event_statistics(rows, kind)
        filled = ~np.isnan(numbers)
        least = max(_MIN_CORRELATION, min(_STANDARD_ERRORS / np.sqrt(max(filled.sum(), 1)), 0.99))
        if filled.sum() >= 8 and any(
            abs(_rank_correlation(numbers[filled], each[indices[known]][filled])) > least
            for each in statistics
        ):
            found.append(name)
    return found


def _event_statistics(rows: Events, kind: str) -> list[np.ndarray]:
    """Return each id's row count and, if there are labels, its positive count and positive rate."""
    owners = rows.sequences.values if kind == "items" else rows.sequences.owners()
    counts = np.bincount(owners, minlength=len(getattr(rows, kind)))
    if rows.label is None:
        return [counts]
    positives = np.bincount(owners, rows.label, len(counts))
    return [counts, positives, positives / counts.clip(1)]


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Return Spearman's correlation, or 0 if either array is constant."""
    ranks = []
    for values in (one, other):
        _, indices, ties = np.unique(values, return_inverse=True, return_counts=True)
        ranks.append((np.cumsum(ties) - ties / 2)[indices])
    return float(np.ravel(np.corrcoef(ranks))[1]) if all(map(np.ptp, ranks)) else 0
