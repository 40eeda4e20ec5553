"""Applying the rows that change earlier ones: returns, clicks on impressions, and new ratings.

A log keeps its rows as they were logged beside the result. An update or a split by time starts from
those, so that a return can arrive in a later update, and a held-out return cannot affect training.
"""

from dataclasses import replace

import numpy as np

from graphrec.data.duplicates import DAY
from graphrec.data.event_types import DISLIKES, PURCHASES, SKIPS, positive_weights, type_key
from graphrec.data.events import Events
from graphrec.data.origin import Origin
from graphrec.data.sessions import joined_sessions
from graphrec.jit import kernel

MOST_WEIGHT = 5  # what the largest amount counts for, where the usual one counts 1
CLICK_WINDOW = DAY


def resolve_outcomes(logged: Events, origin: Origin) -> tuple[Events, Origin]:
    """Cancel returned purchases, join clicks to their impressions, and keep only latest ratings.

    Returns the new rows, and the origin with the number of rows that each step removed.
    """
    rows = logged
    for name, step in (
        ("rows_returned", _net_of_returns),
        ("rows_joined", _with_clicks_on_impressions),
        ("rows_rerated", _with_latest_ratings),
    ):
        before, rows = len(rows), step(rows, origin) if len(rows) else rows
        origin = replace(origin, **{name: before - len(rows)})  # type: ignore[arg-type]
    return rows, origin


def damped(amounts: np.ndarray) -> np.ndarray:
    """Turn amounts into weights that saturate as in BM25: 5r / (r + 4), with r = amount / median.

    A missing amount gives 1.
    """
    if not len(known := amounts[np.isfinite(amounts)]):
        return np.ones(len(amounts), np.float32)
    ratios = np.nan_to_num(amounts / np.float64(np.quantile(known, 0.5, method="lower")), nan=1)
    return (MOST_WEIGHT * ratios / (ratios + MOST_WEIGHT - 1)).clip(1e-6).astype(np.float32)


def _net_of_returns(rows: Events, origin: Origin) -> Events:
    """Subtract returns from purchases, and drop the returns and the rows with nothing left.

    If the log has a weight column, the damped remaining amount multiplies the row's weight.
    """
    if rows.amount is None:
        return rows
    is_return, weighs = rows.amount < 0, "weight" in origin.columns
    if not (weighs or is_return.any()):
        return rows
    is_positive = rows.filled("label") & ~is_return
    is_purchase = is_positive & _are_purchases(rows, origin)
    # An amount of 0 means missing, except on a purchase in a log with a weight column.
    amounts = np.where((rows.amount == 0) & ~(is_purchase & weighs), np.float32("nan"), rows.amount)
    if is_return.any():
        _cancel(*_by_pair(rows, origin, is_purchase | is_return, is_return, False), amounts)
    keep, factors = ~is_return & (amounts != 0), np.ones(len(rows), np.float32)
    factors[keep & is_positive] = damped(amounts[keep & is_positive])
    weight = factors * rows.filled("weight") if weighs and (factors != 1).any() else rows.weight
    rows = replace(rows, amount=None, weight=weight)
    return rows if keep.all() else rows.filter_rows(keep)


def _are_purchases(rows: Events, origin: Origin) -> np.ndarray | bool:
    """Mark the rows that a return can cancel, so that it cancels a purchase and not a view.

    If no event type is a known purchase, the heaviest is taken. Without types, all rows qualify.
    """
    if rows.type is None:
        return True
    weights = origin.type_weights
    bought = [type_key(name) in PURCHASES for name in weights]
    most = max(positive_weights(weights), default=None)
    return np.array(bought if any(bought) else [w == most for w in weights.values()])[rows.type]


def _with_clicks_on_impressions(rows: Events, origin: Origin) -> Events:
    """Merge each positive row into the impression that it followed.

    The impression keeps its time, history and features, and takes the label, type, weight and other
    numeric columns of its heaviest outcome.
    """
    if rows.type is None or rows.label is None:
        return rows
    shows = [w == 0 and type_key(n) not in SKIPS | DISLIKES for n, w in origin.type_weights.items()]
    is_shown = np.array(shows)[rows.type]
    order, starts = _by_pair(rows, origin, is_shown | rows.label, ~is_shown, in_file_order=True)
    times = np.zeros(len(rows)) if rows.time is None else rows.time
    targets = _impressions_of(order, starts, is_shown, times, rows.time is not None)
    if not len(clicks := np.flatnonzero(targets >= 0)):
        return rows
    # Heaviest last, since the last write to an impression wins.
    clicks = clicks[np.argsort(rows.filled("weight")[clicks], kind="stable")]
    outcomes = {n: each.copy() for n, each in rows.arrays.items() if n not in ("time", "history")}
    for values in outcomes.values():
        values[targets[clicks]] = values[clicks]
    return rows.with_arrays(outcomes).filter_rows(targets < 0)


def _with_latest_ratings(rows: Events, origin: Origin) -> Events:
    """If ratings decide the labels, keep only each user's last row for each item."""
    if "rating_above" not in origin.settings:
        return rows
    earlier = joined_sessions(rows, origin.session_gap).sequences.previous_equal()
    keep = np.ones(len(rows), bool)
    keep[earlier[earlier >= 0]] = False
    return rows if keep.all() else rows.filter_rows(keep)


def _by_pair(
    rows: Events, origin: Origin, wanted: np.ndarray, is_answer: np.ndarray, in_file_order: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the `wanted` rows by user, item and time.

    Returns their positions, and [pairs + 1] offsets of each user-item pair among them. At equal
    times an `is_answer` row, such as a return or a click, comes after the others. In a log without
    times all rows tie, unless they are taken `in_file_order`.
    """
    chosen, lists = np.flatnonzero(wanted), joined_sessions(rows, origin.session_gap).sequences
    pairs = lists.owners()[chosen] * np.int64(len(rows.items)) + lists.values[chosen]
    times = chosen * in_file_order if rows.time is None else rows.time[chosen]
    order = np.lexsort((is_answer[chosen], times, pairs))
    return chosen[order], np.flatnonzero(np.diff(pairs[order], prepend=-1, append=-1))


@kernel
def _cancel(order: np.ndarray, starts: np.ndarray, amounts: np.ndarray) -> None:
    """Subtract each return from the latest purchases before it, changing `amounts` in place.

    If either amount is unknown, the return cancels one whole purchase.
    """
    open_purchases = np.empty(len(order), np.int64)
    for pair in range(len(starts) - 1):
        count = 0
        for row in order[starts[pair] : starts[pair + 1]]:
            if not amounts[row] < 0:
                open_purchases[count] = row
                count += amounts[row] != 0
                continue
            owed = -amounts[row]
            while count and owed > 0:
                bought = amounts[open_purchases[count - 1]]
                if np.isnan(bought) or np.isinf(owed):
                    bought = owed = np.float32(1)
                left = bought - owed
                amounts[open_purchases[count - 1]] = left if left > 1e-6 * bought else 0
                count -= left <= 1e-6 * bought
                owed -= bought * np.float32(1 + 1e-6)


@kernel
def _impressions_of(
    order: np.ndarray, starts: np.ndarray, is_shown: np.ndarray, times: np.ndarray, is_timed: bool
) -> np.ndarray:
    """Return [rows] positions of the impression that each positive row answers, or −1.

    That is the user's latest impression of the item within `CLICK_WINDOW` before it.
    """
    targets = np.full(len(times), -1, np.int64)
    for pair in range(len(starts) - 1):
        first = latest = -1  # the positions of the impressions that share the latest time
        for position in range(starts[pair], starts[pair + 1]):
            row = order[position]
            if is_shown[row]:
                is_tied = is_timed and latest >= 0 and times[order[latest]] == times[row]
                first, latest = first if is_tied else position, position
            elif latest >= 0 and times[row] - times[order[latest]] <= CLICK_WINDOW:
                targets[row] = order[first]
                first = min(first + 1, latest)
    return targets
