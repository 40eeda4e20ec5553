"""Rows whose meaning a later row changes: returns, clicks on impressions, and new ratings.

A log keeps its rows as they were logged beside the result. An update or a split by time starts
from those, so that a return can ingest late, and a held-out one changes nothing that is trained.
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
    """The rows with returns cancelled, clicks joined to their impressions, and latest ratings.

    The origin that is returned counts the rows that each step took out.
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
    """5r / (r + 4), as in BM25, where r is an amount over the median. A missing one gives 1."""
    if not len(known := amounts[np.isfinite(amounts)]):
        return np.ones(len(amounts), np.float32)
    ratios = np.nan_to_num(amounts / np.float64(np.quantile(known, 0.5, method="lower")), nan=1)
    return (MOST_WEIGHT * ratios / (ratios + MOST_WEIGHT - 1)).clip(1e-6).astype(np.float32)


def _net_of_returns(rows: Events, origin: Origin) -> Events:
    """What is left of each amount becomes a factor on its row's weight."""
    if rows.amount is None:
        return rows
    is_return, weighs = rows.amount < 0, "weight" in origin.columns
    if not (weighs or is_return.any()):
        return rows
    is_positive = rows.filled("label") & ~is_return
    is_purchase = is_positive & _are_purchases(rows, origin)
    # Of a view, or where amounts weigh nothing, 0 only says that there is no amount.
    amounts = np.where((rows.amount == 0) & ~(is_purchase & weighs), np.float32("nan"), rows.amount)
    if is_return.any():
        _cancel(*_by_pair(rows, origin, is_purchase | is_return, is_return, False), amounts)
    keep, factors = ~is_return & (amounts != 0), np.ones(len(rows), np.float32)
    factors[keep & is_positive] = damped(amounts[keep & is_positive])
    weight = factors * rows.filled("weight") if weighs and (factors != 1).any() else rows.weight
    rows = replace(rows, amount=None, weight=weight)
    return rows if keep.all() else rows.keeping(keep)


def _are_purchases(rows: Events, origin: Origin) -> np.ndarray | bool:
    """A return cancels a purchase, and not the view before it."""
    if rows.type is None:
        return True
    weights = origin.type_weights
    bought = [type_key(name) in PURCHASES for name in weights]
    most = max(positive_weights(weights), default=None)
    return np.array(bought if any(bought) else [w == most for w in weights.values()])[rows.type]


def _with_clicks_on_impressions(rows: Events, origin: Origin) -> Events:
    """The impression keeps its time and its features, and takes its heaviest outcome's type."""
    if rows.type is None or rows.label is None:
        return rows
    shows = [w == 0 and type_key(n) not in SKIPS | DISLIKES for n, w in origin.type_weights.items()]
    is_shown = np.array(shows)[rows.type]
    order, starts = _by_pair(rows, origin, is_shown | rows.label, ~is_shown, in_file_order=True)
    times = np.zeros(len(rows)) if rows.time is None else rows.time
    targets = _impressions_of(order, starts, is_shown, times, rows.time is not None)
    if not len(clicks := np.flatnonzero(targets >= 0)):
        return rows
    # Of several writes to one place, the last stands.
    clicks = clicks[np.argsort(rows.filled("weight")[clicks], kind="stable")]
    outcomes = {n: each.copy() for n, each in rows.arrays.items() if n not in ("time", "history")}
    for values in outcomes.values():
        values[targets[clicks]] = values[clicks]
    return rows.with_arrays(outcomes).keeping(targets < 0)


def _with_latest_ratings(rows: Events, origin: Origin) -> Events:
    if "rating_above" not in origin.settings:
        return rows
    earlier = joined_sessions(rows, origin.session_gap).sequences.previous_equal()
    keep = np.ones(len(rows), bool)
    keep[earlier[earlier >= 0]] = False
    return rows if keep.all() else rows.keeping(keep)


def _by_pair(
    rows: Events, origin: Origin, wanted: np.ndarray, is_answer: np.ndarray, in_file_order: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The wanted rows sorted by user, item and time, and where each user and item's rows start.

    At one time, an answer such as a return or a click comes after the row that it answers. A log
    without times is all one time, unless it is taken `in_file_order`.
    """
    chosen, lists = np.flatnonzero(wanted), joined_sessions(rows, origin.session_gap).sequences
    pairs = lists.owners()[chosen] * np.int64(len(rows.items)) + lists.values[chosen]
    times = chosen * in_file_order if rows.time is None else rows.time[chosen]
    order = np.lexsort((is_answer[chosen], times, pairs))
    return chosen[order], np.flatnonzero(np.diff(pairs[order], prepend=-1, append=-1))


@kernel
def _cancel(order: np.ndarray, starts: np.ndarray, amounts: np.ndarray) -> None:
    """Take each return off the latest purchases before it. Where an amount is unknown, one goes."""
    standing = np.empty(len(order), np.int64)
    for pair in range(len(starts) - 1):
        count = 0
        for row in order[starts[pair] : starts[pair + 1]]:
            if not amounts[row] < 0:
                standing[count] = row
                count += amounts[row] != 0
                continue
            owed = -amounts[row]
            while count and owed > 0:
                bought = amounts[standing[count - 1]]
                if np.isnan(bought) or np.isinf(owed):
                    bought = owed = np.float32(1)
                left = bought - owed
                amounts[standing[count - 1]] = left if left > 1e-6 * bought else 0
                count -= left <= 1e-6 * bought
                owed -= bought * np.float32(1 + 1e-6)


@kernel
def _impressions_of(
    order: np.ndarray, starts: np.ndarray, is_shown: np.ndarray, times: np.ndarray, is_timed: bool
) -> np.ndarray:
    """For each positive row, the latest impression of its item within the window, or −1."""
    targets = np.full(len(times), -1, np.int64)
    for pair in range(len(starts) - 1):
        first = latest = -1  # the places of the impressions that share the latest time
        for place in range(starts[pair], starts[pair + 1]):
            row = order[place]
            if is_shown[row]:
                is_tied = is_timed and latest >= 0 and times[order[latest]] == times[row]
                first, latest = first if is_tied else place, place
            elif latest >= 0 and times[row] - times[order[latest]] <= CLICK_WINDOW:
                targets[row] = order[first]
                first = min(first + 1, latest)
    return targets
