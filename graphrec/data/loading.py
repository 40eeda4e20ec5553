"""Sources, checked and cleaned, as one DuckDB table."""

import re
from pathlib import Path
from typing import Any

import duckdb

from graphrec.config import ReadSettings
from graphrec.data.cells import cleaned
from graphrec.data.columns import Schema
from graphrec.data.sources import Source, blaming, open_sources
from graphrec.errors import GraphrecError
from graphrec.limits import MAX_EVENTS, require_memory

_BYTES_PER_EVENT = 16


def load(
    connection: duckdb.DuckDBPyConnection,
    source: Any,
    settings: ReadSettings,
    schema: Schema,
) -> list[Source]:
    """Fill the table `events`, with a column named for each role found."""
    sources: list[Source] = []
    for each in open_sources(connection, source, settings, schema):
        with blaming(each.name):
            if each.format == "parquet":  # which knows its length without being read
                _require_room(each.rows.count("*").fetchall()[0][0])
            rows = cleaned(each, schema, settings.time_format)
            if not sources:
                rows.create("events")
            elif rows.columns == connection.table("events").columns:
                rows.insert_into("events")
            else:
                found, expected = (", ".join([*s.columns, *s.features]) for s in (each, sources[0]))
                raise GraphrecError(f"has {found}, but {sources[0].name} has {expected}")
            _require_room(connection.table("events").count("*").fetchall()[0][0])
            if "time" in each.columns:
                _require_whole_last_row(connection, each)
        sources.append(each)
    return sources


def _require_room(rows: int) -> None:
    if rows > MAX_EVENTS:
        raise GraphrecError(f"{rows:,} rows, and the limit is {MAX_EVENTS:,}")
    require_memory(rows * _BYTES_PER_EVENT, f"a log of {rows:,} rows", "read fewer users or days")


def _require_whole_last_row(connection: duckdb.DuckDBPyConnection, source: Source) -> None:
    """A file that was cut inside its last Unix time is still a valid table."""
    path = Path(source.name)
    if source.columns["time"] != source.rows.columns[-1] or not path.is_file():
        return
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 20))
        end = re.search(rb"[,;:|\t ](\d{1,9})\Z", file.read())
    others = "SELECT count(*) FILTER (time < 2e8), count(*) FROM events"
    if end and (counts := connection.sql(others).fetchall()[0])[0] == 1 < counts[1]:
        raise GraphrecError(f"the file seems to be cut off: its last time is {end[1].decode()}")
