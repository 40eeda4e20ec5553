"""Later rows joined to those of a log, as if all had been read at once."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from graphrec.data.impressions import Impressions
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, interleaving, ranges
from graphrec.data.vocabulary import Vocabulary

FRESH = "fresh"  # the field that marks the rows which a merge has added
ENOUGH_TO_TELL = 20  # events; fewer could repeat a history by chance


def merged(held: Interactions, later: Interactions) -> Interactions:
    """The rows of both, but for those of `later` that are held already. Indices only append."""
    users, items = held.users.extended(later.users.ids), held.items.extended(later.items.ids)
    held = _among(replace(held, items=items), users)
    later = _among(later.renumbered(items, items.encode(later.items.ids)), users)

    order = interleaving([held.sequences, later.sequences])
    values = np.concatenate([held.sequences.values, later.sequences.values])
    fields = _joined_fields(held, later)
    active = np.flatnonzero(later.sequences.lengths)
    places = ranges(order.offsets[active], order.lengths[active])
    keep = np.ones(len(values), bool)
    if "time" in fields:
        rows, owners = order.values[places], np.repeat(active, order.lengths[active])
        order.values[places] = rows[np.lexsort((fields["time"][rows], owners))]
        what = [fields[name][rows] for name in ("time", "label", "weight") if name in fields]
        keep[rows] = ~_are_resent([owners, values[rows], *what], rows >= len(held))
    else:
        keep[len(held) :] = ~_repeat_whole_histories(held.sequences, later.sequences)
    order = order.where(keep[order.values])

    columns = held.columns
    if columns is not None and later.columns is not None:
        both = [columns, later.columns.rename_columns(columns.column_names)]
        columns = pa.concat_tables(both).take(order.values)
    fresh = np.r_[held.fields.get(FRESH, np.zeros(len(held), bool)), np.ones(len(later), bool)]
    fields = {name: each[order.values] for name, each in (fields | {FRESH: fresh}).items()}
    joined = replace(
        held,
        sequences=Ragged(values[order.values], order.offsets),
        fields=fields,
        columns=columns,
        origin=replace(
            held.origin, type_weights=held.origin.type_weights | later.origin.type_weights
        ),
        described=None,
    )
    if isinstance(joined, Impressions) and joined.histories is not None:
        assert isinstance(later, Impressions) and later.histories is not None
        return replace(joined, histories=Ragged.stacked(joined.histories, later.histories))
    return joined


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
    names = {*held.fields, *later.fields} - {FRESH}
    if _sole_weight(held) != _sole_weight(later):
        names.add("weight")

    def field(log: Interactions, name: str) -> np.ndarray:
        if name in log.fields:
            return log.fields[name]
        if name == "weight":
            return np.where(field(log, "label"), _sole_weight(log), 1).astype(np.float32)
        return np.full(len(log), True if name == "label" else np.float32("nan"))

    fields = {
        name: np.concatenate([field(held, name), field(later, name)]) for name in sorted(names)
    }
    if isinstance(held, Impressions) and held.histories is not None:
        fields["history"][len(held) :] += len(held.histories)
    return fields


def _sole_weight(log: Interactions) -> float:
    return max(filter(None, log.origin.type_weights.values()), default=1)


def _are_resent(keys: list[np.ndarray], is_later: np.ndarray) -> np.ndarray:
    """Of rows with equal keys, as many later ones as there are held ones. Any more did happen."""
    order = np.lexsort((is_later, *keys))
    is_first = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
    groups = np.cumsum(is_first) - 1
    held = np.bincount(groups, ~is_later[order])[groups]
    ranks = np.arange(len(order)) - np.flatnonzero(is_first)[groups]
    resent = np.empty(len(order), bool)
    resent[order] = (held <= ranks) & (ranks < 2 * held)
    return resent


def _repeat_whole_histories(held: Ragged, later: Ragged) -> np.ndarray:
    """Without times, a file overlaps for sure only if it begins each user with all that is held."""
    lengths = held.lengths * (later.lengths > 0)
    overlaps = lengths.sum() >= ENOUGH_TO_TELL and (lengths <= later.lengths).all()
    if overlaps:
        ours, theirs = (each.spans(each.offsets[:-1], lengths).values for each in (held, later))
        overlaps = (ours == theirs).all()
    return later.ranks() < np.repeat(lengths * overlaps, later.lengths)
