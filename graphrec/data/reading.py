"""From files and dataframes to `Interactions`."""

from dataclasses import replace
from typing import Any

import duckdb

from graphrec.config import ReadSettings
from graphrec.data.columns import EVENTS, kinds_by_column, match_features
from graphrec.data.database import blaming, database
from graphrec.data.indexing import indexed
from graphrec.data.interactions import Features, Interactions, Origin
from graphrec.data.labels import check_for_hidden_labels, check_for_twins_of_the_label, label_events
from graphrec.data.loading import load
from graphrec.data.sessions import cut_into_sessions, k_core
from graphrec.errors import GraphrecError

# Settings that decide what the events are, and not how a file is laid out.
MEANINGS = ("rating_above", "types", "features", "item_features", "kinds", "session_gap", "k_core")


class NoRows(GraphrecError):
    """A table with nothing under its header."""


def read(source: Any, **options: Any) -> Interactions:
    """Read a log from a path, a glob, a list of those, or a pandas, polars or Arrow table.

    Options are `columns`, `format`, `sep`, `header`, `encoding`, `time_format`, `rating_above`,
    `types`, `features`, `session_gap` and `k_core`. Events are ordered by time; where times are
    equal or absent, they keep the file's order.
    """
    settings = ReadSettings.parse(options)
    rows = cut_into_sessions(read_rows(source, settings), settings.session_gap)
    if settings.k_core:
        core = k_core(rows, settings.k_core)
        rows = replace(core, origin=replace(core.origin, rows_outside_core=len(rows) - len(core)))
    if "label" in rows.fields and not rows.fields["label"].any():
        name, rule = rows.origin.files[0], rows.origin.positive_when
        raise GraphrecError(f"{name}: no events: no row has a user and an item, where {rule}")
    return rows.positives()


def as_log(source: Any, settings: ReadSettings) -> Interactions:
    if not isinstance(source, Interactions):
        return read(source, **settings.model_dump())
    for key, value in settings.model_dump(mode="json", exclude_defaults=True).items():
        if key in MEANINGS and source.origin.settings.get(key) != value:
            raise GraphrecError(f"this log was read without read.{key}={value}; pass it to `read`")
    return source


def read_rows(source: Any, settings: ReadSettings) -> Interactions:
    """Every row that has a user, an item and a label, even if none is a positive."""
    with database() as connection:
        sources = load(connection, source, settings, EVENTS)
        first = sources[0]
        name = first.name if len(sources) == 1 else str(source)
        if not connection.sql("FROM events LIMIT 1").fetchall():
            raise NoRows(f"{name}: no events: it has no rows")
        with blaming(name):
            check_for_hidden_labels(first, settings)
            without_ids = _drop(connection, '"user" IS NULL OR item IS NULL')
            label, rule, weights = label_events(connection, first, settings)
            dropped = without_ids, _drop(connection, f"{label} IS NULL")
            if not connection.sql("FROM events LIMIT 1").fetchall():
                cause = f", where {rule}" if rule else " of a type that counts" * bool(weights)
                raise GraphrecError(f"no events: no row has a user and an item{cause}")
            check_for_twins_of_the_label(connection, first, label)
            # A later day's file may not tell the day from the month.
            if first.date_format and not first.date_format.startswith("%Y"):
                settings = settings.model_copy(update={"time_format": first.date_format})
            origin = Origin(
                [each.name for each in sources],
                first.format,
                first.columns,
                first.unused,
                *dropped,
                rule,
                weights,
                settings.model_dump(mode="json", exclude_defaults=True),
            )
            names = [*first.types]
            kinds = kinds_by_column(names, settings.kinds)
            of_items = match_features(names, first.columns, settings.item_features, EVENTS)
            rows = indexed(connection, origin, label, first.features)
    return replace(rows, features=Features(kinds=kinds, of_items=of_items))


def _drop(connection: duckdb.DuckDBPyConnection, condition: str) -> int:
    return connection.execute(f"DELETE FROM events WHERE {condition}").fetchall()[0][0]
