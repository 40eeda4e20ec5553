"""Finding files, and opening each in its format."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from graphrec.config import ReadSettings
from graphrec.data.columns import Schema
from graphrec.data.dialect import read_csv
from graphrec.data.layouts import MIND, SEQUENCES, layout_named, layouts_of
from graphrec.data.sql import file_literal, literal
from graphrec.errors import GraphrecError

_FORMATS = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
_FORMATS |= {".pq": "parquet", ".tsv": "tsv"}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"}
_ARCHIVES = {".zip", ".bz2", ".xz", ".7z", ".rar", ".tar", ".tgz"}


def paths_in(source: Any) -> list[Path] | None:
    """The files of a path, a glob or a list of those. None for anything else."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not (patterns and all(isinstance(each, str | os.PathLike) for each in patterns)):
        return None
    return [path for each in patterns for path in _files_of(os.fspath(each))]


def _files_of(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_dir():
        raise GraphrecError(f"{pattern} is a folder; name its files, as in '{path / '*.csv'}'")
    if path.is_file():
        return [path]
    if path.exists():
        raise GraphrecError(f"{pattern} is a pipe or device; save it to a file first")
    matches = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    files = sorted(filter(Path.is_file, matches), key=_natural_order)
    if not files:
        raise GraphrecError(f"{pattern}: no such file")
    return files


def _natural_order(path: Path) -> list[Any]:
    """Puts day2 before day10, which matters when file order is the order of events."""
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def open_file(
    connection: duckdb.DuckDBPyConnection, path: Path, settings: ReadSettings, schema: Schema
) -> tuple[str, duckdb.DuckDBPyRelation]:
    name = re.sub(r"\.(gz|zst)$", "", path.name.lower())
    if (suffix := Path(name).suffix) in _WORKBOOKS:
        raise GraphrecError("a workbook is not read; in the spreadsheet, Save As CSV UTF-8")
    if suffix in _ARCHIVES:
        raise GraphrecError(f"{suffix} files are not read; unpack it, or pack it with gzip")
    with path.open("rb") as opened:
        if not (start := opened.read(4)):
            raise GraphrecError("the file is empty")
    if start == b"PK\x03\x04":
        raise GraphrecError("it is a workbook or a zip file; Save As CSV UTF-8, or unpack it")
    format, file = settings.format or _FORMATS.get(suffix, "csv"), file_literal(path)
    if name == "behaviors.tsv" and not settings.format:
        format = "mind"
        with suppress(GraphrecError, duckdb.Error):  # it may be any other log of that name
            format = (
                format if len(read_csv(connection, path, settings, schema).columns) == 5 else "tsv"
            )
    if format == "parquet":
        return format, connection.sql(f"FROM read_parquet({file})")
    if format == "json" or (format.startswith("amazon") and _FORMATS.get(suffix) == "json"):
        return "json", _read_json(connection, file)
    if format in ("mind", "sequences") and not schema.lookup:
        query = MIND if format == "mind" else SEQUENCES
        return format, connection.sql(query.format(file=file, encoding=literal(settings.encoding)))
    layouts = layouts_of(format, schema.ids)
    if not (settings.format or settings.columns) and (named := layout_named(name, schema.ids)):
        layouts = [named]
    for layout in layouts:
        try:
            return layout.format, read_csv(
                connection, path, layout.over(settings), schema, layout.columns.split()
            )
        except (GraphrecError, duckdb.Error):
            if settings.format and layout is layouts[-1]:
                raise
    return format, read_csv(connection, path, settings, schema)


def _read_json(connection: duckdb.DuckDBPyConnection, file: str) -> duckdb.DuckDBPyRelation:
    """Any row may bring a new key. Unless they are then named, each query looks for them again."""
    keys = f"DESCRIBE FROM read_json({file}, maximum_depth = 1, sample_size = -1)"
    columns = (
        f"{literal(name)}: {literal(type)}"
        for name, type, *_ in connection.execute(keys).fetchall()
    )
    return connection.sql(f"FROM read_json({file}, columns = {{{', '.join(columns)}}})")
