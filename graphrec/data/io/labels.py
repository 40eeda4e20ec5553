"""Which rows are positives, and how much each weighs."""

import logging
import re

import duckdb
import numpy as np

from graphrec.config import ReadSettings
from graphrec.data.event_types import RETURN, USUAL_WEIGHTS, TypeWeights, type_key
from graphrec.data.events import Events
from graphrec.data.io.formats.exports import PERSONALIZE
from graphrec.data.io.sources import Source
from graphrec.data.io.sql import literal, text_of
from graphrec.data.roles import listing, plain
from graphrec.errors import GraphrecError

logger = logging.getLogger("graphrec")

_NO, _YES = {"0", "-1", "false", "f", "no", "n"}, {"1", "true", "t", "yes", "y"}
_MAX_TYPES = 50
_SAMPLED_ROWS = 10_000  # more than `first_rows`, since a click column may be mostly empty


def label_events(
    connection: duckdb.DuckDBPyConnection, source: Source, settings: ReadSettings
) -> tuple[str, str, TypeWeights]:
    """Work out which rows are positives, from the label, rating and type columns.

    Returns SQL for a row's label (NULL if it has none), the rule in words, and each type's weight.
    """
    tests, words, weights = ["true"], [], {}
    if "label" in source.columns:
        tests.append("label")
        words.append(f"{source.columns['label']!r} is 1")
    if (threshold := settings.rating_above) is not None:
        _require(source, "rating", "--rating-above")
        tests.append(f"nullif(rating, 'NaN') > {threshold}::FLOAT")
        words.append(f"{source.columns['rating']!r} is above {threshold:g}")
    if settings.types:
        _require(source, "type", "--types")
    if "type" in source.columns:
        weights = _type_weights(connection, source, settings)
        tests.append(f"{weight_sql(weights)} != 0")
        words += [f"the weight of {source.columns['type']!r} is above 0"] * (0 in weights.values())
    every = " * ".join(f"({test})::INTEGER" for test in tests)  # unlike AND, it passes NULL on
    return f"({every})::BOOLEAN", " and ".join(words), weights


def weight_sql(weights: TypeWeights) -> str:
    """Return SQL for the weight of a row's event type, which is NULL if the type is left out."""
    cases = [f"WHEN {literal(name)} THEN {w}" for name, w in weights.items() if w is not None]
    return f"(CASE type {' '.join(cases)} END)::FLOAT" if cases else "NULL::FLOAT"


def check_for_hidden_labels(source: Source, settings: ReadSettings) -> None:
    """Check a log with no label column for columns that may still mark its clicks.

    Raises if both a column's name and its values suggest a label. Warns of any other unused column
    that holds only 0 and 1.
    """
    if "label" in source.columns or "label" in settings.columns:
        return

    def advice(name: str) -> str:
        return f"--columns label={name} makes it the label, and --columns label= says there is none"

    flags = []
    for name, values in _some_values(source, [*source.unused, *source.features]).items():
        if re.search("click|clk|label|target|^y$", plain(name)):
            if values and values <= _NO | _YES | set("23456789"):
                raise GraphrecError(f"column {name!r} looks like a click label; {advice(name)}")
        elif name in source.unused and values & _NO and values & _YES and values <= _NO | _YES:
            flags += [name] * (name != source.quantity)
    if flags:
        logger.warning(f"not used, and holding only 0 and 1: {listing(flags)}; {advice(flags[0])}")


def check_label_leak(rows: Events) -> None:
    """Raise if a feature column is a copy of the label under other values."""
    labels = rows.label
    if labels is None or rows.columns is None or len(rows) < 20:
        return
    for name, column in zip(rows.columns.column_names, rows.columns.columns, strict=True):
        codes = column.combine_chunks().dictionary_encode(null_encoding="encode").indices
        if labels.min() < labels.max() and np.array_equal(codes, labels != labels[0]):
            raise GraphrecError(f"{name!r} says what the label says, so it is no feature")


def _some_values(source: Source, names: list[str]) -> dict[str, set[str]]:
    """Return up to 50 distinct values from the first rows of each column, in lower case."""
    if not names:
        return {}
    texts = ", ".join(f"left(lower({text_of(name, source.types[name])}), 20)" for name in names)
    columns = source.rows.limit(_SAMPLED_ROWS).project(texts).to_arrow_table().columns
    return {
        name: {re.sub(r"\.0+$", "", cell) for cell in cells[:50].to_pylist() if cell} - {"nan"}
        for name, cells in zip(names, (each.unique() for each in columns), strict=True)
    }


def _type_weights(
    connection: duckdb.DuckDBPyConnection, source: Source, settings: ReadSettings
) -> TypeWeights:
    """Return the weight of each event type in the log. A type with no known weight is an error."""
    query = "SELECT DISTINCT type FROM events WHERE type IS NOT NULL ORDER BY 1"
    found = [name for (name,) in connection.sql(f"{query} LIMIT {_MAX_TYPES + 1}").fetchall()]
    if len(found) > _MAX_TYPES:
        raise GraphrecError(f"over {_MAX_TYPES} event types; --columns type= ignores the column")
    known = dict(USUAL_WEIGHTS)
    # Beside clicks a view may be an impression, but Amazon Personalize lists those apart.
    if {"view", "click"} <= set(map(plain, found)) and PERSONALIZE.items() - source.columns.items():
        del known["view"]
    known |= {type_key(n): RETURN if w == "return" else w for n, w in settings.types.items()}
    if unknown_types := ", ".join(repr(name[:40]) for name in found if type_key(name) not in known):
        raise GraphrecError(
            f"give the event types {unknown_types} a weight, as in --types view=1,cart=2,buy=4, "
            "where 0 is a negative; --columns type= ignores them"
        )
    if absent := [name for name in settings.types if type_key(name) not in map(type_key, found)]:
        logger.warning(f"no event has the type {absent[0]!r}; the log has {', '.join(found)}")
    return {name: known[type_key(name)] for name in found}


def _require(source: Source, role: str, flag: str) -> None:
    if role not in source.columns:
        raise GraphrecError(f"{flag} needs a {role} column; name it, as in --columns {role}=NAME")
