"""Later rows joined to those of a log, as if all had been read at once."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from graphrec.data.duplicates import already_held
from graphrec.data.event_types import positive_weights
from graphrec.data.impressions import Impressions
from graphrec.data.interactions import FRESH, Interactions
from graphrec.data.ragged import Ragged, interleaving, ranges
from graphrec.data.vocabulary import Vocabulary

ENOUGH_TO_TELL = 20  # events; fewer could repeat a history by chance


def merged(held: Interactions, later: Interactions) -> Interactions:
    """The rows of both, but for those of `later` that are held already. Indices only append."""
    users, items = held.users.extended(later.users.ids), held.items.extended(later.items.ids)
    held = _among(replace(held, items=items), users)
    later = _among(later.renumbered(items, items.encode(later.items.ids)), users)

    types = held.origin.type_weights | later.origin.type_weights
    if "type" in later.fields:
        codes = np.array([[*types].index(name) for name in later.origin.type_weights], np.int8)
        later = replace(later, fields=later.fields | {"type": codes[later.fields["type"]]})

    order, fields = interleaving([held.sequences, later.sequences]), _joined_fields(held, later)
    if "time" in fields:
        active = np.flatnonzero(later.sequences.lengths)
        places = ranges(order.offsets[active], order.lengths[active])
        rows, owners = order.values[places], np.repeat(active, order.lengths[active])
        order.values[places] = rows[np.lexsort((fields["time"][rows], owners))]
    columns = held.columns
    if columns is not None and later.columns is not None:
        both = [columns, later.columns.rename_columns(columns.column_names)]
        columns = pa.concat_tables(both).take(order.values)
    values = np.concatenate([held.sequences.values, later.sequences.values])
    fresh = np.r_[held.fields.get(FRESH, np.zeros(len(held), bool)), np.ones(len(later), bool)]
    joined = replace(
        held,
        sequences=Ragged(values[order.values], order.offsets),
        fields={name: each[order.values] for name, each in (fields | {FRESH: fresh}).items()},
        columns=columns,
        origin=replace(
            held.origin, type_weights=types, files=held.origin.files + later.origin.files
        ),
        described=None,
    )
    if isinstance(joined, Impressions) and joined.histories is not None:
        assert isinstance(later, Impressions) and later.histories is not None
        joined = replace(joined, histories=Ragged.stacked(joined.histories, later.histories))

    is_later = order.values >= len(held)
    if "time" in fields:
        compared = fields.keys() - ({"rating", "amount", "order"} - later.fields.keys())
        is_held = already_held(joined, is_later, [*compared])
    else:
        is_held = np.zeros(len(joined), bool)
        is_held[is_later] = _repeat_whole_histories(held.sequences, later.sequences)
    return joined.keeping(~is_held) if is_held.any() else joined


def _among(log: Interactions, users: Vocabulary) -> Interactions:
    """With a list, perhaps empty, for each of these users."""
    if len(log.users) <= len(users) and users.ids[: len(log.users)].equals(log.users.ids):
        lengths = np.pad(log.sequences.lengths, (0, len(users) - len(log.users)))
        return replace(
            log, users=users, sequences=Ragged.from_lengths(log.sequences.values, lengths)
        )
    owners = users.encode(log.users.ids)[log.sequences.owners()]
    order, lengths = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=len(users))
    return replace(
        log,
        users=users,
        sequences=Ragged.from_lengths(log.sequences.values[order], lengths),
        fields={name: each[order] for name, each in log.fields.items()},
        columns=None if log.columns is None else log.columns.take(order),
    )


def _joined_fields(held: Interactions, later: Interactions) -> dict[str, np.ndarray]:
    """A log has no field for what is the same in all of its rows."""
    names = {*held.fields, *later.fields.keys() & {"label", "weight", "amount"}} - {FRESH}
    if _sole_weight(held) != _sole_weight(later):
        names.add("weight")

    def field(log: Interactions, name: str) -> np.ndarray:
        if name in log.fields:
            return log.fields[name]
        if name == "weight":
            return np.where(field(log, "label"), _sole_weight(log), 1).astype(np.float32)
        return np.full(
            len(log), {"label": True, "order": np.uint32(0)}.get(name, np.float32("nan"))
        )

    fields = {
        name: np.concatenate([field(held, name), field(later, name)]) for name in sorted(names)
    }
    if isinstance(held, Impressions) and held.histories is not None:
        fields["history"][len(held) :] += len(held.histories)
    return fields


def _sole_weight(log: Interactions) -> float:
    return max(positive_weights(log.origin.type_weights), default=1)


def _repeat_whole_histories(held: Ragged, later: Ragged) -> np.ndarray:
    """Without times, a file overlaps for sure only if it begins each user with all that is held."""
    lengths = held.lengths * (later.lengths > 0)
    overlaps = lengths.sum() >= ENOUGH_TO_TELL and (lengths <= later.lengths).all()
    if overlaps:
        ours, theirs = (each.spans(each.offsets[:-1], lengths).values for each in (held, later))
        overlaps = (ours == theirs).all()
    return later.positions() < np.repeat(lengths * overlaps, later.lengths)
