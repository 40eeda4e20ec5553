"""Sources, checked and cleaned, as one DuckDB table."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from graphrec.config import ReadSettings
from graphrec.data.cells import cleaned, time_text
from graphrec.data.columns import Schema
from graphrec.data.database import blaming
from graphrec.data.dates import possible_dates
from graphrec.data.sources import Source, open_sources
from graphrec.data.sql import identifier
from graphrec.errors import GraphrecError
from graphrec.limits import MAX_EVENTS, require_memory

_BYTES_PER_ROW = 16


def load(
    connection: duckdb.DuckDBPyConnection,
    source: Any,
    settings: ReadSettings,
    schema: Schema,
) -> list[Source]:
    """Fill the table `events`, with a column named for each role found."""
    sources = list(open_sources(connection, source, settings, schema))
    if not settings.time_format:
        sources = _with_date_formats(sources)
    for each in sources:
        with blaming(each.name):
            if each.format == "parquet":  # which knows its length without being read
                _require_within_limits(each.rows.count("*").fetchall()[0][0])
            rows = cleaned(each, schema, settings.time_format or each.date_format)
            if each is sources[0]:
                rows.create("events")
            elif rows.columns == connection.table("events").columns:
                rows.insert_into("events")
            else:
                found, expected = (", ".join([*s.columns, *s.features]) for s in (each, sources[0]))
                raise GraphrecError(f"has {found}, but {sources[0].name} has {expected}")
            _require_within_limits(connection.table("events").count("*").fetchall()[0][0])
            _require_whole_last_row(each)
    return sources


def _require_within_limits(rows: int) -> None:
    if rows > MAX_EVENTS:
        raise GraphrecError(f"{rows:,} rows, and the limit is {MAX_EVENTS:,}")
    require_memory(rows * _BYTES_PER_ROW, f"a log of {rows:,} rows", "read fewer users or days")


def _with_date_formats(sources: list[Source]) -> list[Source]:
    """A file whose dates could be read both ways is read as the others are."""
    possible = []
    for each in sources:
        with blaming(each.name):
            possible.append(
                possible_dates(each.rows, time_text(each)) if "time" in each.columns else []
            )
    sure = {dates[0] for dates in possible if len(dates) == 1}
    for number, (each, dates) in enumerate(zip(sources, possible, strict=True)):
        if len(dates) > 1 and len(fitting := sure & {*dates}) != 1:
            options = " or ".join(f"--time-format '{date}'" for date in dates)
            raise GraphrecError(
                f"{each.name}: the dates in column {each.columns['time']!r} may have the day first "
                f"or the month; pass {options}"
            )
        if dates:
            sources[number] = replace(each, date_format=min(fitting if dates[1:] else dates))
    return sources


def _require_whole_last_row(source: Source) -> None:
    """A file that was cut inside its last time is still a valid table."""
    path, last = Path(source.name), source.rows.columns[-1]
    if source.columns.get("time") != last or not source.is_text or path.suffix in (".gz", ".zst"):
        return
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 40))
        end = re.search(rb"[,;|\t](\d[-+\dTZ :./]*)\Z", file.read().replace(b"::", b","))
    if end:
        cells = source.rows.limit(1000).project(identifier(last)).fetchall()
        widths = {len(cell or "") for (cell,) in cells[:-1]}
        if len(widths) == 1 and len(end[1]) < min(widths) >= 9:
            raise GraphrecError(
                f"the file seems to be cut off at the time {end[1].decode()!r}; "
                "if it is whole, end it with a line break"
            )
