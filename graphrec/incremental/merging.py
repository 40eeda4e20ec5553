"""Later rows joined to those of a log, as if all had been read at once."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from graphrec.data.duplicates import already_held
from graphrec.data.event_types import positive_weights
from graphrec.data.events import Events
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, interleaving, ranges, running_total
from graphrec.data.vocabulary import Vocabulary

ENOUGH_TO_TELL = 20  # events; fewer could repeat a history by chance


def merged(log: Interactions, batch: Interactions) -> Interactions:
    """The rows of both, but for those of the later `batch` that the log holds already."""
    users, items = log.users.extended(batch.users.ids), log.items.extended(batch.items.ids)
    held = _among(replace(log.rows, items=items), users)
    later = _among(batch.rows.renumbered(items, items.encode(batch.items.ids)), users)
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

    both, order = _end_to_end(held, later), interleaving([held.sequences, later.sequences])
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
    return Interactions(joined.keeping(~is_held) if is_held.any() else joined, origin, log.features)


def _among(rows: Events, users: Vocabulary) -> Events:
    """With a list, perhaps empty, for each of these users."""
    if len(rows.users) <= len(users) and users.ids[: len(rows.users)].equals(rows.users.ids):
        lengths = np.pad(rows.sequences.lengths, (0, len(users) - len(rows.users)))
        return replace(
            rows, users=users, sequences=Ragged.from_lengths(rows.sequences.values, lengths)
        )
    owners = users.encode(rows.users.ids)[rows.sequences.owners()]
    offsets = running_total(np.bincount(owners, minlength=len(users)))
    return replace(rows.take(np.argsort(owners, kind="stable"), offsets), users=users)


def _with_weights(rows: Events, of_positives: float) -> Events:
    if rows.weight is not None:
        return rows
    return replace(rows, weight=np.where(rows.filled("label"), of_positives, 1).astype(np.float32))


def _end_to_end(held: Events, later: Events) -> Events:
    """All held rows and then all later ones, which are still to be grouped by user."""
    names = {*held.arrays, *later.arrays.keys() & {"label", "amount"}}
    both = replace(held, sequences=Ragged.stacked(held.sequences, later.sequences))
    if held.columns is not None and later.columns is not None:
        tables = [held.columns, later.columns.rename_columns(held.columns.column_names)]
        both = replace(both, columns=pa.concat_tables(tables))
    if held.histories is not None and later.histories is not None:
        both = replace(both, histories=Ragged.stacked(held.histories, later.histories))
    return both.with_arrays({name: np.r_[held.filled(name), later.filled(name)] for name in names})


def _repeat_whole_histories(held: Ragged, later: Ragged) -> np.ndarray:
    """Without times, a file overlaps for sure only if it begins each user with all that is held."""
    lengths = held.lengths * (later.lengths > 0)
    overlaps = lengths.sum() >= ENOUGH_TO_TELL and (lengths <= later.lengths).all()
    if overlaps:
        ours, theirs = (each.spans(each.offsets[:-1], lengths).values for each in (held, later))
        overlaps = (ours == theirs).all()
    return later.positions() < np.repeat(lengths * overlaps, later.lengths)
