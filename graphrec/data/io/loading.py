"""Checking and cleaning the input files or dataframe, and loading them into one DuckDB table."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from graphrec.config import ReadSettings
from graphrec.data.io.cells import cleaned, time_text
from graphrec.data.io.columns.dates import SPREADSHEET, possible_dates
from graphrec.data.io.database import errors_prefixed_with
from graphrec.data.io.formats.opening import format_of
from graphrec.data.io.paths import paths_in
from graphrec.data.io.sources import Source, open_sources
from graphrec.data.io.sql import file_literal, identifier
from graphrec.data.roles import Schema
from graphrec.errors import GraphrecError
from graphrec.limits import MAX_EVENTS, require_memory

_BYTES_PER_ROW = 16
_SAMPLED_BYTES, _LONG_FILE_BYTES = 1 << 22, 1 << 26


def load(
    connection: duckdb.DuckDBPyConnection, source: Any, settings: ReadSettings, schema: Schema
) -> list[Source]:
    """Load `source` into the DuckDB table `events`, and return a `Source` for each of its files.

    The table has a column for each role that was found, named for the role: `user`, `item`, …
    """
    expected = 0
    for path in paths_in(source) or ():
        with errors_prefixed_with(str(path)):
            _require_within_limits(expected := expected + _least_rows(connection, path, settings))
    sources = list(open_sources(connection, source, settings, schema))
    if not settings.time_format:
        sources = _with_date_formats(sources)
    first, loaded = sources[0], 0
    contents = [", ".join([*each.columns, *each.features]) for each in sources]
    for number, each in enumerate(sources):
        with errors_prefixed_with(each.name):
            rows = cleaned(each, schema, settings.time_format or each.date_format)
            if each is first:
                rows.create("events")
            elif contents[number] == contents[0]:
                _append(connection, rows)
            else:
                raise GraphrecError(f"has {contents[number]}, but {first.name} has {contents[0]}")
            ((total,),) = connection.table("events").count("*").fetchall()
            _require_within_limits(total)
            _require_whole_last_row(each)
            sources[number], loaded = replace(each, size=total - loaded), total
    return sources


def _append(connection: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation) -> None:
    """Append rows to `events`. Columns that only some files have are NULL in the other files."""
    held = connection.table("events").columns
    for name, type in zip(rows.columns, rows.types, strict=True):
        if name not in held:
            connection.execute(f"ALTER TABLE events ADD COLUMN {identifier(name)} {type}")
            held.append(name)
    listed = (identifier(name) if name in rows.columns else "NULL" for name in held)
    rows.project(", ".join(listed)).insert_into("events")


def _least_rows(connection: duckdb.DuckDBPyConnection, path: Path, settings: ReadSettings) -> int:
    """Estimate a lower bound on a file's rows without reading it all, to refuse a huge log early.

    Parquet records its count. A large text file counts as half of the lines that its first few
    megabytes suggest, and a small one as 0.
    """
    if format_of(path, settings) == "parquet" and path.stat().st_size:
        rows = connection.sql(f"FROM read_parquet({file_literal(path)})")
        return rows.count("*").fetchall()[0][0]
    if (size := path.stat().st_size) < _LONG_FILE_BYTES:
        return 0
    with path.open("rb") as file:
        packing = {".gz": "gzip", ".zst": "zstd"}.get(path.suffix)
        with pa.input_stream(file, packing) as text:
            return text.read(_SAMPLED_BYTES).count(b"\n") * size // file.tell() // 2


def _require_within_limits(rows: int) -> None:
    if rows > MAX_EVENTS:
        raise GraphrecError(f"at least {rows:,} rows, and the limit is {MAX_EVENTS:,}")
    require_memory(rows * _BYTES_PER_ROW, f"a log of {rows:,} rows", "read fewer users or days")


def _with_date_formats(sources: list[Source]) -> list[Source]:
    """Choose each file's date format.

    A file with ambiguous dates, such as 03/04/2024, takes the format of the unambiguous files. If
    they do not settle it, the user is asked for `--time-format`.
    """
    possible = []
    for each in sources:
        with errors_prefixed_with(each.name):
            is_timed = "time" in each.columns
            dates = possible_dates(each.rows, each.first_rows, time_text(each)) if is_timed else []
            possible.append(dates)
    sure = {dates[0] for dates in possible if len(dates) == 1}
    for number, (each, dates) in enumerate(zip(sources, possible, strict=True)):
        if len(dates) > 1 and len(fitting := sure & {*dates}) != 1:
            options = " or ".join(f"--time-format '{date}'" for date in dates)
            doubt = "may have the day first or the month"
            doubt = "may be a spreadsheet's days, or seconds" if SPREADSHEET in dates else doubt
            raise GraphrecError(
                f"{each.name}: the times in column {each.columns['time']!r} {doubt}; pass {options}"
            )
        if dates:
            sources[number] = replace(each, date_format=min(fitting if dates[1:] else dates))
    return sources


def _require_whole_last_row(source: Source) -> None:
    """Raise if a text file was truncated inside its last timestamp, which would still parse."""
    path, last = Path(source.name), [*source.types][-1]
    if source.columns.get("time") != last or not source.is_text or path.suffix in (".gz", ".zst"):
        return
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 40))
        end = re.search(rb"[,;|\t](\d[-+\dTZ :./]*)\Z", file.read().replace(b"::", b","))
    if end:
        cells = source.first_rows.project(identifier(last)).fetchall()
        widths = {len(cell or "") for (cell,) in cells[:-1]}
        if len(widths) == 1 and len(end[1]) < min(widths) >= 9:
            raise GraphrecError(
                f"the file seems to be cut off at the time {end[1].decode()!r}; "
                "if it is whole, end it with a line break"
            )
