"""Columns of a catalogue that were worked out from the log itself, such as total sales."""

import numpy as np
import pyarrow as pa

from graphrec.data.events import Events
from graphrec.data.features.fields import MOSTLY
from graphrec.data.features.numerals import numbers_in
from graphrec.data.interactions import Interactions
from graphrec.data.vocabulary import UNKNOWN

_TRACKS = 0.7  # a rank correlation
_STANDARD_ERRORS = 4  # so that a small catalogue loses no column by chance


def columns_that_track_events(table: pa.Table, log: Interactions, kind: str) -> list[str]:
    """The numeric columns that rank the "items" or "users" nearly as their events do.

    Such a column knows the events that are held out, and those that come after any training row.
    """
    rows, found, figures = log.rows, [], None
    indices = getattr(rows, kind).encode(table["id"])
    known = indices != UNKNOWN
    for name in table.column_names[1:]:
        cells = table[name].combine_chunks().filter(known)
        if np.isnan(numbers_in(cells.drop_null()[:100])).sum() > 100 * (1 - MOSTLY):
            continue
        numbers, figures = numbers_in(cells), figures or _figures(rows, kind)
        filled = ~np.isnan(numbers)
        least = max(_TRACKS, min(_STANDARD_ERRORS / np.sqrt(max(filled.sum(), 1)), 0.99))
        if filled.sum() >= 8 and any(
            abs(_rank_correlation(numbers[filled], each[indices[known]][filled])) > least
            for each in figures
        ):
            found.append(name)
    return found


def _figures(rows: Events, kind: str) -> list[np.ndarray]:
    """For each id, its rows; and with labels, also its positives and their share."""
    owners = rows.sequences.values if kind == "items" else rows.sequences.owners()
    counts = np.bincount(owners, minlength=len(getattr(rows, kind)))
    if rows.label is None:
        return [counts]
    positives = np.bincount(owners, rows.label, len(counts))
    return [counts, positives, positives / counts.clip(1)]


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    ranks = []
    for values in (one, other):
        _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
        ranks.append((np.cumsum(ties) - ties / 2)[places])
    return float(np.ravel(np.corrcoef(ranks))[1]) if all(map(np.ptp, ranks)) else 0
