"""Fitting a training log's features, and adding the items that have features but no events."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.data.events import Events
from graphrec.data.features.context import ContextFeatures
from graphrec.data.features.fields import MOSTLY, Fields
from graphrec.data.features.numerals import numbers_in
from graphrec.data.interactions import FittedFeatures, Interactions
from graphrec.data.vocabulary import UNKNOWN, Vocabulary, picked

_MIN_PAIRS = 10
_WEAK = 0.1


def fit_features(
    log: Interactions,
    later: Sequence[Events] = (),
    of_items: list[str] | None = None,
    like: FittedFeatures | None = None,
) -> Interactions:
    """Return the log with its features fitted, and its feature-only items added at the end.

    Only the log's own rows are used for fitting. A log that is already fitted, or that has no
    features, is returned as it is.

    Args:
        later: held-out rows. Like a catalogue, they supply the features of items the log lacks.
        of_items: the log's columns that describe items. By default `item_columns` infers them.
        like: an earlier fit to reuse. Nothing is fitted, and values keep the tokens they had there.
    """
    rows, features = log.rows, log.features
    if log.fitted or not (like or features.items or features.users or rows.columns):
        return log
    of_items = like.item_columns if like else of_items
    of_items = item_columns(log) if of_items is None else of_items
    items = _with_new_items(log.items, features.items, later if of_items else ())
    attributes = _lookup(features.items, items)
    if of_items:
        attributes |= _item_values([rows, *later], of_items, items)
    table = pa.table(attributes)
    item_fields = like.item_fields if like else Fields.fit(table[: len(log.items)], features.kinds)
    tokens = item_fields.encode(table) if item_fields else None
    context = _context_features(log, of_items, like)
    parts = FittedFeatures(len(items) - len(log.items), of_items, item_fields, tokens, context)
    return replace(log, rows=replace(rows, items=items), fitted=parts)


def item_columns(log: Interactions) -> list[str]:
    """Infer which of the log's feature columns describe the item. The others are context.

    A sampled negative shares its positive's context, so context that depended on the item at all
    would reveal the positive. Doubtful columns therefore go to the item, unless the log has real
    negatives: then a column must be nearly constant for each item, or be declared an item feature.
    """
    rows, found = log.rows, []
    items, users = rows.sequences.values, rows.sequences.owners()
    for name in rows.columns.column_names if rows.columns else ():
        codes = _codes(rows.columns[name])  # type: ignore[index]
        by_item, by_user = _agreement(codes, items, users), _agreement(codes, users, items)
        unsure = np.isnan(by_item) or by_item > np.fmax(by_user, _WEAK)
        describes_item = name in log.features.of_items or by_item > MOSTLY
        if describes_item or (unsure and not log.has_real_negatives):
            found.append(name)
    return found


def _codes(column: pa.ChunkedArray) -> np.ndarray:
    """Return an integer code for each cell. A column of many numbers is coded by decile."""
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    codes, numbers = coded.indices.to_numpy(), numbers_in(coded.dictionary)
    if len(numbers) <= 10 or np.isnan(numbers).mean() > 1 - MOSTLY:
        return codes
    return np.searchsorted(np.nanquantile(numbers[codes], np.arange(1, 10) / 10), numbers)[codes]


def _agreement(codes: np.ndarray, shared: np.ndarray, differing: np.ndarray) -> float:
    """Measure, as Cohen's kappa, how well `codes` agree between rows with the same `shared`.

    Only consecutive such rows that differ in `differing` are compared. Too few pairs give NaN.
    """
    order = np.argsort(shared, kind="stable")
    pairs = (np.diff(shared[order]) == 0) & (np.diff(differing[order]) != 0)
    chance = np.square(np.bincount(codes) / len(codes)).sum()
    if pairs.sum() < _MIN_PAIRS:
        return np.nan
    return ((np.diff(codes[order]) == 0)[pairs].mean() - chance) / max(1 - chance, 1e-9)


def _with_new_items(
    items: Vocabulary, catalogue: pa.Table | None, later: Sequence[Events]
) -> Vocabulary:
    """Append the items that appear only in the catalogue or in the `later` rows."""
    later_ids = [each.items.decode(np.flatnonzero(each.item_counts)) for each in later]
    for ids in [Vocabulary(catalogue["id"]).ids, *later_ids] if catalogue else later_ids:
        items = items.extended(ids)
    return items


def _lookup(table: pa.Table | None, ids: Vocabulary) -> dict[str, pa.Array]:
    """Return the table's feature columns in the order of `ids`, with nulls for ids it lacks."""
    if table is None:
        return {}
    rows = Vocabulary(table["id"]).encode(ids.ids)
    return {name: picked(table[name], rows) for name in table.column_names[1:]}


def _item_values(
    logs: Sequence[Events], names: list[str], items: Vocabulary
) -> dict[str, pa.Array]:
    """Return each item's value in each named column, from its earliest row that has one.

    No later event can have influenced that value. A training item takes it from `logs[0]` only.
    """
    found: dict[str, list[pa.Array]] = {name: [] for name in names}
    for log in logs:
        assert log.columns is not None
        order = np.argsort(log.filled("time"), kind="stable")
        indices = items.encode(log.items.ids)[log.sequences.values]
        for name in names:
            filled = order[log.columns[name].is_valid().to_numpy()[order]]
            which, first = np.unique(indices[filled], return_index=True)
            rows = np.full(len(items), UNKNOWN)
            rows[which] = filled[first]
            found[name].append(picked(log.columns[name], rows))
    trained = pa.array(np.arange(len(items)) < len(logs[0].items))
    return {name: pc.if_else(trained, each[0], pc.coalesce(*each)) for name, each in found.items()}


def _context_features(
    log: Interactions, of_items: list[str], like: FittedFeatures | None
) -> ContextFeatures | None:
    """Fit the user and context columns, or reuse `like`, and store each user's latest values."""
    rows, user_table, kinds = log.rows, log.features.users, log.features.kinds
    context = rows.columns.drop_columns(of_items) if rows.columns else pa.table({})
    users = log.users.extended(Vocabulary(user_table["id"]).ids) if user_table else log.users
    own = _lookup(user_table, users)
    if like:
        fields = like.context.fields if like.context else Fields()
    else:
        fields = Fields.fit(pa.table(own)[: len(log.users)], kinds) + Fields.fit(context, kinds)
    latest = np.full(len(users), UNKNOWN)
    latest[: len(log.users)] = rows.sequences.offsets[1:] - 1
    own |= {name: picked(context[name], latest) for name in context.column_names}
    return ContextFeatures(fields, pa.table({"users.": users.ids, **own})) if fields else None
