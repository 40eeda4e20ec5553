"""Merging later rows into a log, with the same result as reading all of them at once."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from graphrec.data.duplicates import already_held
from graphrec.data.event_types import positive_weights
from graphrec.data.events import Events
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, interleaving, ranges, running_total
from graphrec.data.vocabulary import Vocabulary

MIN_EVIDENCE = 20  # events; fewer could repeat a history by chance


def merged(log: Interactions, batch: Interactions) -> Interactions:
    """Return the log with the rows of the later `batch` added, except those that it already has.

    The log's users and items keep their indices, and new ones are appended. Each user's rows are in
    time order, or without times the later rows come last.
    """
    users, items = log.users.extended(batch.users.ids), log.items.extended(batch.items.ids)
    held = _regrouped(replace(log.rows, items=items), users)
    later = _regrouped(batch.rows.renumbered(items, items.encode(batch.items.ids)), users)
    types = log.origin.type_weights | batch.origin.type_weights
    if later.type is not None:
        codes = np.array([[*types].index(name) for name in batch.origin.type_weights], np.int8)
        later = replace(later, type=codes[later.type])
    if later.history is not None and held.histories is not None:
        later = replace(later, history=later.history + np.int32(len(held.histories)))
    # A log whose positives are all of one weight has no column for it.
    weights = [max(positive_weights(each.origin.type_weights), default=1) for each in (log, batch)]
    if weights[0] != weights[1] or held.weight is not None or later.weight is not None:
        held, later = map(_with_weights, (held, later), weights)

    both, order = _concatenated(held, later), interleaving([held.sequences, later.sequences])
    if both.time is not None:
        active = np.flatnonzero(later.sequences.lengths)
        moved = ranges(order.offsets[active], order.lengths[active])
        rows, owners = order.values[moved], np.repeat(active, order.lengths[active])
        order.values[moved] = rows[np.lexsort((both.time[rows], owners))]
    joined, is_held = both.take(order.values, order.offsets), order.values >= len(held)
    if both.time is not None:
        lacking = {"rating", "amount", "order"} - later.arrays.keys()
        is_held = already_held(joined, is_held, [*joined.arrays.keys() - lacking])
    else:
        is_held[is_held] = _repeat_whole_histories(held.sequences, later.sequences)
    origin = replace(log.origin, type_weights=types, files=log.origin.files + batch.origin.files)
    kept = joined.filter_rows(~is_held) if is_held.any() else joined
    return Interactions(kept, origin, log.features)


def _regrouped(rows: Events, users: Vocabulary) -> Events:
    """Regroup the rows by the vocabulary `users`, with an empty list for a user who has none."""
    if len(rows.users) <= len(users) and users.ids[: len(rows.users)].equals(rows.users.ids):
        lengths = np.pad(rows.sequences.lengths, (0, len(users) - len(rows.users)))
        sequences = Ragged.from_lengths(rows.sequences.values, lengths)
        return replace(rows, users=users, sequences=sequences)
    owners = users.encode(rows.users.ids)[rows.sequences.owners()]
    offsets = running_total(np.bincount(owners, minlength=len(users)))
    return replace(rows.take(np.argsort(owners, kind="stable"), offsets), users=users)


def _with_weights(rows: Events, pos_weight: float) -> Events:
    """Add a weight column if there is none: `pos_weight` for positives, 1 for negatives."""
    if rows.weight is not None:
        return rows
    return replace(rows, weight=np.where(rows.filled("label"), pos_weight, 1).astype(np.float32))


def _concatenated(held: Events, later: Events) -> Events:
    """Return all held rows followed by all later ones. The caller must regroup them by user."""
    names = {*held.arrays, *later.arrays.keys() & {"label", "amount"}}
    both = replace(held, sequences=Ragged.stacked(held.sequences, later.sequences))
    if held.columns is not None and later.columns is not None:
        tables = [held.columns, later.columns.rename_columns(held.columns.column_names)]
        both = replace(both, columns=pa.concat_tables(tables))
    if held.histories is not None and later.histories is not None:
        both = replace(both, histories=Ragged.stacked(held.histories, later.histories))
    return both.with_arrays({name: np.r_[held.filled(name), later.filled(name)] for name in names})


def _repeat_whole_histories(held: Ragged, later: Ragged) -> np.ndarray:
    """Return a mask over the later events that duplicate held ones, for logs without times.

    An overlap is certain only if every user in `later` begins with their whole held history, and
    those prefixes come to `MIN_EVIDENCE` events. Otherwise nothing is marked.
    """
    lengths = held.lengths * (later.lengths > 0)
    overlaps = lengths.sum() >= MIN_EVIDENCE and (lengths <= later.lengths).all()
    if overlaps:
        ours, theirs = (each.spans(each.offsets[:-1], lengths).values for each in (held, later))
        overlaps = (ours == theirs).all()
    return later.positions() < np.repeat(lengths * overlaps, later.lengths)
