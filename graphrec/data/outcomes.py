"""Rows whose meaning a later row changes: returns, clicks on impressions, and new ratings.

A log keeps its rows as they were logged beside the result. An update or a split by time starts
from those, so that a return can ingest late, and a held-out one changes nothing that is trained.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from graphrec.data.duplicates import DAY
from graphrec.data.event_types import DISLIKES, PURCHASES, SKIPS, positive_weights, type_key
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.sessions import joined_sessions
from graphrec.jit import kernel

MOST_WEIGHT = 5  # what the largest amount counts for, where the usual one counts 1
CLICK_WINDOW = DAY

Rows = TypeVar("Rows", bound=Interactions)


def resolved(logged: Rows, compact: bool = True) -> Rows:
    """The rows with returns cancelled, clicks joined to their impressions, and latest ratings.

    Unless it is told not to `compact`, users and items that have no row left are dropped.
    """
    rows, counts = logged, {}
    steps = {
        "rows_returned": _net_of_returns,
        "rows_joined": _with_clicks_on_impressions,
        "rows_rerated": _with_latest_ratings,
    }
    for name, step in steps.items():
        before, rows = len(rows), step(rows) if len(rows) else rows
        counts[name] = before - len(rows)
    if rows is logged:
        return rows
    rows = rows.compacted() if compact and len(rows) < len(logged) else rows
    return replace(rows, logged=logged, origin=replace(rows.origin, **counts))  # type: ignore[arg-type]


def damped(amounts: np.ndarray) -> np.ndarray:
    """5r / (r + 4), as in BM25, where r is an amount over the median. A missing one gives 1."""
    if not len(known := amounts[np.isfinite(amounts)]):
        return np.ones(len(amounts), np.float32)
    ratios = np.nan_to_num(amounts / np.float64(np.quantile(known, 0.5, method="lower")), nan=1)
    return (MOST_WEIGHT * ratios / (ratios + MOST_WEIGHT - 1)).clip(1e-6).astype(np.float32)


def _net_of_returns(rows: Rows) -> Rows:
    """What is left of each amount becomes a factor on its row's weight."""
    if (logged := rows.fields.get("amount")) is None:
        return rows
    is_return, weighs = logged < 0, "weight" in rows.origin.columns
    if not (weighs or is_return.any()):
        return rows
    fields = {name: values for name, values in rows.fields.items() if name != "amount"}
    is_positive = fields.get("label", np.ones(len(rows), bool)) & ~is_return
    is_purchase = is_positive & _are_purchases(rows)
    # Of a view, or where amounts weigh nothing, 0 only says that there is no amount.
    amounts = np.where((logged == 0) & ~(is_purchase & weighs), np.float32("nan"), logged)
    if is_return.any():
        _cancel(*_by_pair(rows, is_purchase | is_return, is_return, in_file_order=False), amounts)
    keep, factors = ~is_return & (amounts != 0), np.ones(len(rows), np.float32)
    factors[keep & is_positive] = damped(amounts[keep & is_positive])
    if weighs and (factors != 1).any():
        fields["weight"] = factors * fields.get("weight", np.float32(1))
    rows = replace(rows, fields=fields)
    return rows if keep.all() else rows.keeping(keep)


def _are_purchases(rows: Interactions) -> np.ndarray | bool:
    """A return cancels a purchase, and not the view before it."""
    if "type" not in rows.fields:
        return True
    weights = rows.origin.type_weights
    bought = [type_key(name) in PURCHASES for name in weights]
    most = max(positive_weights(weights), default=None)
    return np.array(bought if any(bought) else [w == most for w in weights.values()])[
        rows.fields["type"]
    ]


def _with_clicks_on_impressions(rows: Rows) -> Rows:
    """The impression keeps its time and its features, and takes its heaviest outcome's type."""
    if not rows.fields.keys() >= {"type", "label"}:
        return rows
    weights, labels = rows.origin.type_weights, rows.fields["label"]
    shows = [w == 0 and type_key(name) not in SKIPS | DISLIKES for name, w in weights.items()]
    is_shown = np.array(shows)[rows.fields["type"]]
    order, starts = _by_pair(rows, is_shown | labels, ~is_shown, in_file_order=True)
    times = rows.fields.get("time", np.zeros(len(rows)))
    targets = _impressions_of(order, starts, is_shown, times, "time" in rows.fields)
    if not len(clicks := np.flatnonzero(targets >= 0)):
        return rows
    if "weight" in rows.fields:  # of several writes to one place, the last stands
        clicks = clicks[np.argsort(rows.fields["weight"][clicks], kind="stable")]
    fields = dict(rows.fields)
    for name in fields.keys() - {"time", "history"}:
        fields[name] = fields[name].copy()
        fields[name][targets[clicks]] = fields[name][clicks]
    return replace(rows, fields=fields).keeping(targets < 0)


def _with_latest_ratings(rows: Rows) -> Rows:
    if rows.origin.settings.get("rating_above") is None:
        return rows
    earlier = _of_users(rows).previous_equal()
    if not len(earlier := earlier[earlier >= 0]):
        return rows
    keep = np.ones(len(rows), bool)
    keep[earlier] = False
    return rows.keeping(keep)


def _of_users(rows: Interactions) -> Ragged:
    """The rows' items by user, even if the log is cut into sessions."""
    return joined_sessions(rows, rows.origin.settings.get("session_gap")).sequences


def _by_pair(
    rows: Interactions, wanted: np.ndarray, is_answer: np.ndarray, in_file_order: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The wanted rows sorted by user, item and time, and where each user and item's rows start.

    At one time, an answer such as a return or a click comes after the row that it answers. A log
    without times is all one time, unless it is taken `in_file_order`.
    """
    places, lists = np.flatnonzero(wanted), _of_users(rows)
    pairs = lists.owners()[places] * np.int64(len(rows.items)) + lists.values[places]
    times = rows.fields["time"][places] if "time" in rows.fields else places * in_file_order
    order = np.lexsort((is_answer[places], times, pairs))
    return places[order], np.flatnonzero(np.diff(pairs[order], prepend=-1, append=-1))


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
