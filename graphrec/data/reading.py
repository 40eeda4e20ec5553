"""From files and dataframes to `Interactions`."""

from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from graphrec.config import ReadSettings
from graphrec.data.cells import as_sql
from graphrec.data.columns import EVENTS, PAIRS, Schema
from graphrec.data.interactions import Interactions, Origin
from graphrec.data.ragged import Ragged
from graphrec.data.sources import Source, blaming, database, open_sources
from graphrec.data.vocabulary import Vocabulary
from graphrec.errors import GraphrecError


def read(source: Any, **options: Any) -> Interactions:
    """Read a log from a path, a glob, or a pandas, polars or Arrow table.

    Options are `columns`, `format`, `sep`, `header`, `encoding` and `time_format`. Events are
    ordered by time; where times are equal or absent, they keep the file's order.
    """
    settings = ReadSettings.parse(options)
    with database() as connection:
        sources = _load(connection, source, settings, EVENTS)
        first = sources[0]
        with blaming(first.name if len(sources) == 1 else str(source)):
            dropped = _drop_non_events(connection, "label" in first.columns)
            unused = [name for name in first.rows.columns if name not in first.columns.values()]
            files = [each.name for each in sources]
            origin = Origin(files, first.format, first.columns, unused, *dropped)
            return _index(connection, origin)


def as_log(source: Any, settings: ReadSettings) -> Interactions:
    return source if isinstance(source, Interactions) else read(source, **settings.model_dump())


def read_table(source: Any, schema: Schema = PAIRS, **options: Any) -> pa.Table:
    """Every row in the source's order, with a column named for each role found."""
    with database() as connection:
        _load(connection, source, ReadSettings.parse(options), schema)
        return connection.table("events").to_arrow_table()


def _load(
    connection: duckdb.DuckDBPyConnection,
    source: Any,
    settings: ReadSettings,
    schema: Schema,
) -> list[Source]:
    """Fill the table `events`, with a column named for each role found."""
    sources: list[Source] = []
    for each in open_sources(connection, source, settings, schema):
        with blaming(each.name):
            rows = each.rows.project(as_sql(each, schema, settings.time_format))
            if not sources:
                rows.create("events")
            elif each.columns.keys() == sources[0].columns.keys():
                rows.insert_into("events")
            else:
                found, expected = (", ".join(s.columns) for s in (each, sources[0]))
                raise GraphrecError(f"has {found}, but {sources[0].name} has {expected}")
        sources.append(each)
    return sources


def _drop_non_events(connection: duckdb.DuckDBPyConnection, labelled: bool) -> tuple[int, int]:
    def drop(condition: str) -> int:
        return connection.execute(f"DELETE FROM events WHERE {condition}").fetchall()[0][0]

    dropped = drop('"user" IS NULL OR item IS NULL'), drop("NOT label") if labelled else 0
    if not connection.sql("FROM events LIMIT 1").fetchall():
        raise GraphrecError("no events: no row has a user and an item" + labelled * " and a click")
    return dropped


def _index(connection: duckdb.DuckDBPyConnection, origin: Origin) -> Interactions:
    """Number the ids in text order, which no event's place in the file can change."""
    for role in EVENTS.ids:
        connection.execute(f"""
            CREATE TABLE {role}s AS
            SELECT id, (row_number() OVER (ORDER BY id) - 1)::INTEGER AS code
            FROM (SELECT DISTINCT "{role}" AS id FROM events)
        """)
    users, items = (
        Vocabulary(connection.sql(f"SELECT id FROM {role}s ORDER BY code").to_arrow_table()["id"])
        for role in EVENTS.ids
    )
    extras = [role for role in ("time", "rating") if role in origin.columns]
    fields = connection.sql(f"""
        SELECT {", ".join(["users.code AS user_code", "items.code AS item_code", *extras])}
        FROM events JOIN users ON "user" = users.id JOIN items ON item = items.id
        ORDER BY user_code, {"time, " * ("time" in extras)} events.rowid
    """).fetchnumpy()
    arrays = {name: np.asarray(values) for name, values in fields.items()}
    sequences = Ragged.from_lengths(arrays.pop("item_code"), np.bincount(arrays.pop("user_code")))
    if "time" in arrays:
        arrays["time"] = _in_seconds(arrays["time"])
    return Interactions(users, items, sequences, arrays, origin)


def _in_seconds(times: np.ndarray) -> np.ndarray:
    """Unix times past the year 5000 are really milli-, micro- or nanoseconds."""
    per_second = 1
    while np.abs(times).max() / per_second >= 1e11:
        per_second *= 1000
    return times / per_second
