"""Opening a file in its format, or a dataframe, as a DuckDB table."""

import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from graphrec.config import LookupSettings, ReadSettings
from graphrec.data.io.columns.roles import Schema
from graphrec.data.io.formats.csv_files import read_csv
from graphrec.data.io.formats.decoding import Text, WrongEncoding, decode
from graphrec.data.io.formats.layouts import (
    MIND,
    NETWORKX,
    NETWORKX_LINE,
    SEQUENCES,
    layout_named,
    layouts_of,
    require_fit,
)
from graphrec.data.io.sql import file_literal, literal
from graphrec.data.vocabulary import as_text
from graphrec.errors import GraphrecError

_FORMATS = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
_FORMATS |= {".pq": "parquet", ".tsv": "tsv"}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"}
_ARCHIVES = {".zip", ".bz2", ".xz", ".7z", ".rar", ".tar", ".tgz"}
_OF_CSV = ("sep", "header", "quoted")
_UNUSED_SETTINGS = {
    "dataframe": (*_OF_CSV, "encoding", "format"),
    "parquet": (*_OF_CSV, "encoding"),
    **dict.fromkeys(("json", "mind", "sequences"), _OF_CSV),
}


def format_of(path: Path, settings: LookupSettings) -> str:
    suffix = Path(_plain_name(path)).suffix
    if (settings.format or "").startswith("amazon") and _FORMATS.get(suffix) == "json":
        return "json"
    return settings.format or _FORMATS.get(suffix, "csv")


def unused_settings(format: str, settings: LookupSettings) -> list[str]:
    """Those that were given, but describe a kind of file other than this one."""
    given = settings.model_dump(exclude_defaults=True)
    return [key for key in _UNUSED_SETTINGS.get(format, ()) if key in given]


def open_file(
    connection: duckdb.DuckDBPyConnection, path: Path, settings: ReadSettings, schema: Schema
) -> tuple[str, duckdb.DuckDBPyRelation]:
    """The file's format, and its rows."""
    _require_table(path)
    name, format = _plain_name(path), format_of(path, settings)
    if format == "parquet":
        query = f"FROM read_parquet({file_literal(path)}, hive_partitioning = false)"
        return format, connection.sql(query)
    layouts = layouts_of(format, schema.ids)
    if not (settings.format or settings.columns) and (named := layout_named(name, schema.ids)):
        layouts = [named]
    try:
        text = decode(connection, path, settings.encoding)
    except WrongEncoding:
        if settings.encoding != "utf-8" or not any(each.may_be_latin for each in layouts):
            raise
        text = decode(connection, path, "latin-1")
    if format == "json":
        return format, _read_json(connection, file_literal(text.path))
    if name == "behaviors.tsv" and not settings.format:  # it may be any other log of that name
        with suppress(GraphrecError, duckdb.Error):
            is_mind = len(read_csv(connection, text, settings, schema).columns) == 5
            format = "mind" if is_mind else format
    if template := _query_for(format, text, schema):
        return format, connection.sql(template.replace("{file}", file_literal(text.path)))
    for layout in layouts:
        try:
            rows = read_csv(connection, text, layout.over(settings), schema, layout.columns.split())
            require_fit(layout, rows)
            return layout.format, rows
        except (GraphrecError, duckdb.Error):
            if settings.format and layout is layouts[-1]:
                raise
    if format not in ("csv", "tsv"):
        raise GraphrecError(f"the format {format!r} has no file of {' and '.join(schema.ids)}")
    return format, read_csv(connection, text, settings, schema)


def open_frame(connection: duckdb.DuckDBPyConnection, frame: Any) -> duckdb.DuckDBPyRelation:
    """A pandas, polars or Arrow table."""
    if not hasattr(frame, "columns") and not hasattr(frame, "schema"):
        raise GraphrecError(f"expected a path or a dataframe, not {type(frame).__name__}")
    connection.register("frame", _typed(frame) if hasattr(frame, "reset_index") else frame)
    return connection.table("frame")


def _typed(frame: Any) -> Any:
    """A pandas table with its index among its columns, and with one type in each column."""
    frame, index = frame.copy(deep=False), frame.index
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        name = name or (
            "index" if values.inferred_type in ("datetime64", "date", "period") else None
        )
        if name is not None and name not in frame.columns:
            frame[name] = values
    for place, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, place]
        if dtype.name.startswith("period"):
            frame.isetitem(place, column.dt.start_time)
        elif dtype.name in ("object", "category"):
            # DuckDB would take a column's type from a sample of its cells.
            kinds = {*map(type, column.dropna() if dtype.name == "object" else dtype.categories)}
            is_mixed = len(kinds) > 1 or Decimal in kinds
            if is_mixed and not any(issubclass(kind, Collection) for kind in kinds - {str}):
                frame.isetitem(place, column.astype(object).map(as_text, na_action="ignore"))
    return frame


def _plain_name(path: Path) -> str:
    return re.sub(r"\.(gz|zst)$", "", path.name.lower())


def _require_table(path: Path) -> None:
    if (suffix := Path(_plain_name(path)).suffix) in _WORKBOOKS:
        raise GraphrecError("a workbook is not read; in the spreadsheet, Save As CSV UTF-8")
    if suffix in _ARCHIVES:
        raise GraphrecError(f"{suffix} files are not read; unpack it, or pack it with gzip")
    with path.open("rb") as opened:
        if not (start := opened.read(4)):
            raise GraphrecError("the file is empty")
    if start == b"PK\x03\x04":
        raise GraphrecError("it is a workbook or a zip file; Save As CSV UTF-8, or unpack it")


def _query_for(format: str, text: Text, schema: Schema) -> str | None:
    """SQL for a file whose lines are not the rows of a table."""
    if "source" in schema.ids:
        first = next((line for line in text.start.split("\n", 50) if line[:1] not in "#%"), "")
        return NETWORKX if re.fullmatch(NETWORKX_LINE, first) else None
    return None if schema.lookup else {"mind": MIND, "sequences": SEQUENCES}.get(format)


def _read_json(connection: duckdb.DuckDBPyConnection, file: str) -> duckdb.DuckDBPyRelation:
    """Any row may bring a new key. Unless they are then named, each query looks for them again."""
    source = f"{file}, hive_partitioning = false"
    keys = f"DESCRIBE FROM read_json({source}, maximum_depth = 1, sample_size = -1)"
    # Text stays as it was written, even where it looks like a UUID or a date.
    columns = (
        f"{literal(name)}: {literal(re.sub('^(UUID|DATE|TIME.*)$', 'VARCHAR', type))}"
        for name, type, *_ in connection.execute(keys).fetchall()
    )
    return connection.sql(f"FROM read_json({source}, columns = {{{', '.join(columns)}}})")
