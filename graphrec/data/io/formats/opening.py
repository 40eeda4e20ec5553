"""The table of file formats, and opening a file or a dataframe as a DuckDB relation.

To add a format, add an entry to `_ADAPTERS`, and its name to `graphrec.config.Format`.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from graphrec.config import LookupSettings, ReadSettings
from graphrec.data.io.formats import layouts
from graphrec.data.io.formats.csv_files import read_csv
from graphrec.data.io.formats.decoding import WrongEncoding, decode
from graphrec.data.io.sql import file_literal, literal
from graphrec.data.roles import Schema
from graphrec.data.vocabulary import as_text
from graphrec.errors import GraphrecError

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"}
_ARCHIVES = {".zip", ".bz2", ".xz", ".7z", ".rar", ".tar", ".tgz"}
_ANY_TEXT = ("encoding", "format")
_SETTINGS = ("sep", "header", "quoted", *_ANY_TEXT)

Connection = duckdb.DuckDBPyConnection
Table = tuple[str, duckdb.DuckDBPyRelation]  # the name of the format that was read, and the rows


class FormatAdapter(NamedTuple):
    """How one file format is recognised and opened.

    Attributes:
        name: what `--format` calls it.
        open: reads a file. It may report a more specific format, such as movielens for a CSV.
        suffixes: the file suffixes that select it when the user names no format.
        settings: the read settings that apply to it. Giving another of `_SETTINGS` is an error.
        is_text: whether every cell is read as text, because the format has no column types.
        query: SQL that reads the log at `{file}`, for text that does not have one event a line.
    """

    name: str
    open: Callable[[Connection, Path, ReadSettings, Schema], Table]
    suffixes: tuple[str, ...] = ()
    settings: tuple[str, ...] = _SETTINGS
    is_text: bool = True
    query: str | None = None


def format_of(path: Path, settings: LookupSettings) -> str:
    """Return the format that the user named, or else the one for the file's suffix, or else csv."""
    suffix = Path(_plain_name(path)).suffix
    usual = next((each.name for each in FORMATS.values() if suffix in each.suffixes), "csv")
    is_amazon = (settings.format or "").startswith("amazon")  # published as both CSV and JSON
    return usual if is_amazon and usual == "json" else settings.format or usual


def unused_settings(format: str, settings: LookupSettings) -> list[str]:
    """Return the settings that the user gave but that do not apply to this format."""
    given = settings.model_dump(exclude_defaults=True)
    applying = () if format == "dataframe" else FORMATS[format].settings
    return [key for key in _SETTINGS if key in given and key not in applying]


def open_file(connection: Connection, path: Path, settings: ReadSettings, schema: Schema) -> Table:
    """Open a file with the adapter for its format. `schema` lists the columns to look for."""
    _require_table(path)
    return FORMATS[format_of(path, settings)].open(connection, path, settings, schema)


def open_frame(connection: Connection, frame: Any) -> duckdb.DuckDBPyRelation:
    """Open a pandas, polars or Arrow table."""
    if not hasattr(frame, "columns") and not hasattr(frame, "schema"):
        raise GraphrecError(f"expected a path or a dataframe, not {type(frame).__name__}")
    connection.register("frame", _typed(frame) if hasattr(frame, "reset_index") else frame)
    return connection.table("frame")


def _typed(frame: Any) -> Any:
    """Copy a pandas table, turning its index into columns and mixed-type columns into text."""
    frame, index = frame.copy(deep=False), frame.index
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        if not name:
            name = "index" if values.inferred_type in ("datetime64", "date", "period") else None
        if name is not None and name not in frame.columns:
            frame[name] = values
    for position, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, position]
        if dtype.name.startswith("period"):
            frame.isetitem(position, column.dt.start_time)
        elif dtype.name in ("object", "category"):
            # DuckDB would take a column's type from a sample of its cells.
            kinds = {*map(type, column.dropna() if dtype.name == "object" else dtype.categories)}
            is_mixed = len(kinds) > 1 or Decimal in kinds
            if is_mixed and not any(issubclass(kind, Collection) for kind in kinds - {str}):
                frame.isetitem(position, column.astype(object).map(as_text, na_action="ignore"))
    return frame


def _plain_name(path: Path) -> str:
    """Return the file's name in lower case, without a .gz or .zst suffix."""
    return re.sub(r"\.(gz|zst)$", "", path.name.lower())


def _require_table(path: Path) -> None:
    """Raise if the file is empty, a workbook or an archive."""
    if (suffix := Path(_plain_name(path)).suffix) in _WORKBOOKS:
        raise GraphrecError("a workbook is not read; in the spreadsheet, Save As CSV UTF-8")
    if suffix in _ARCHIVES:
        raise GraphrecError(f"{suffix} files are not read; unpack it, or pack it with gzip")
    with path.open("rb") as opened:
        if not (start := opened.read(4)):
            raise GraphrecError("the file is empty")
    if start == b"PK\x03\x04":
        raise GraphrecError("it is a workbook or a zip file; Save As CSV UTF-8, or unpack it")


def _open_text(connection: Connection, path: Path, settings: ReadSettings, schema: Schema) -> Table:
    """Open delimited text, trying the layouts of known data sets before that of a plain CSV."""
    name, format = _plain_name(path), format_of(path, settings)
    known = layouts.layouts_for(name, settings, schema.ids)
    try:
        text = decode(connection, path, settings.encoding)
    except WrongEncoding:
        if settings.encoding != "utf-8" or not any(each.may_be_latin for each in known):
            raise
        text = decode(connection, path, "latin-1")
    if name == "behaviors.tsv" and not settings.format:  # it may be any other log of that name
        with suppress(GraphrecError, duckdb.Error):
            is_mind = len(read_csv(connection, text, settings, schema).columns) == 5
            format = "mind" if is_mind else format
    query = None if schema.lookup else FORMATS[format].query
    if "source" in schema.ids:
        first = next((line for line in text.start.split("\n", 50) if line[:1] not in "#%"), "")
        query = layouts.NETWORKX if re.fullmatch(layouts.NETWORKX_LINE, first) else None
    if query:
        return format, connection.sql(query.replace("{file}", file_literal(text.path)))
    for layout in known:
        try:
            rows = read_csv(connection, text, layout.over(settings), schema, layout.columns.split())
            layouts.require_fit(layout, rows)
            return layout.format, rows
        except (GraphrecError, duckdb.Error):
            if settings.format and layout is known[-1]:
                raise
    if format not in ("csv", "tsv"):
        raise GraphrecError(f"the format {format!r} has no file of {' and '.join(schema.ids)}")
    return format, read_csv(connection, text, settings, schema)


def _open_parquet(connection: Connection, path: Path, *_: object) -> Table:
    query = f"FROM read_parquet({file_literal(path)}, hive_partitioning = false)"
    return "parquet", connection.sql(query)


def _open_json(connection: Connection, path: Path, settings: ReadSettings, _: Schema) -> Table:
    """Open JSON records, with a column for each key that any record has.

    The keys are found once and then listed, or DuckDB would scan for them again in every query.
    """
    text = decode(connection, path, settings.encoding)
    source = f"{file_literal(text.path)}, hive_partitioning = false"
    keys = f"DESCRIBE FROM read_json({source}, maximum_depth = 1, sample_size = -1)"
    # Text stays as it was written, even where it looks like a UUID or a date.
    columns = ", ".join(
        f"{literal(name)}: {literal(re.sub('^(UUID|DATE|TIME.*)$', 'VARCHAR', type))}"
        for name, type, *_ in connection.execute(keys).fetchall()
    )
    return "json", connection.sql(f"FROM read_json({source}, columns = {{{columns}}})")


_ADAPTERS = (
    FormatAdapter("csv", _open_text),
    FormatAdapter("tsv", _open_text, (".tsv",)),
    FormatAdapter("json", _open_json, (".json", ".jsonl", ".ndjson"), _ANY_TEXT, is_text=False),
    FormatAdapter("parquet", _open_parquet, (".parquet", ".pq"), ("format",), is_text=False),
    FormatAdapter("sequences", _open_text, settings=_ANY_TEXT, query=layouts.SEQUENCES),
    FormatAdapter("mind", _open_text, settings=_ANY_TEXT, query=layouts.MIND),
)
# A data set in `LAYOUTS` is delimited text, and needs no entry above.
FORMATS = {each.format: FormatAdapter(each.format, _open_text) for each in layouts.LAYOUTS}
FORMATS |= {each.name: each for each in _ADAPTERS}
