"""Files and dataframes as DuckDB tables."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from graphrec.config import ReadSettings, Role
from graphrec.data.columns import EVENTS, Schema, match_columns, match_features, plain
from graphrec.data.dialect import QUOTE_ADVICE, read_csv
from graphrec.data.layouts import DIGINETICA, MIND, SEQUENCES, layout_named, layouts_of
from graphrec.data.sql import file_literal, identifier, literal
from graphrec.errors import GraphrecError
from graphrec.limits import memory

_FORMATS = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
_FORMATS |= {".pq": "parquet", ".tsv": "tsv"}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"}
_ARCHIVES = {".zip", ".bz2", ".xz", ".7z", ".rar", ".tar", ".tgz"}


@dataclass(frozen=True)
class Source:
    """One file or dataframe, and the column that plays each role."""

    name: str
    format: str
    rows: duckdb.DuckDBPyRelation
    columns: dict[Role, str]
    features: list[str]

    @classmethod
    def of(
        cls,
        name: str,
        format: str,
        rows: duckdb.DuckDBPyRelation,
        settings: ReadSettings,
        schema: Schema,
    ) -> "Source":
        given, names = settings.columns, {plain(each): each for each in rows.columns}
        if schema is EVENTS and names.keys() >= {*DIGINETICA}:
            session, _, offset, day = (names[each] for each in DIGINETICA)
            time = f"epoch({identifier(day)}::DATE) + {identifier(offset)}::DOUBLE / 1000"
            rows = rows.project(f"*, {time} AS {identifier(clock := f'{day} + {offset}')}")
            given = {"user": session, "time": clock, **given}
        columns = match_columns(rows.columns, given, schema)
        named = settings.features
        named = (*(named or ()), *settings.item_features) if settings.item_features else named
        features = match_features(rows.columns, columns, named, schema)
        return cls(name, format, rows, columns, features)

    @property
    def unused(self) -> list[str]:
        used = {*self.columns.values(), *self.features}
        return [name for name in self.rows.columns if name not in used]


@contextmanager
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database that spills to a temporary folder and downloads nothing."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        tempfile.TemporaryDirectory(prefix="graphrec-") as spill,
        duckdb.connect(config={**offline, "temp_directory": spill}) as connection,
    ):
        connection.execute(f"SET memory_limit = '{max(memory() // 5, 1 << 29)}B'")
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield connection


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn a failure into one line that starts with the source's name."""
    try:
        yield
    except GraphrecError as error:
        raise GraphrecError(f"{name}: {error}") from None
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        raise GraphrecError(f"{name}: {_cause(str(error))}") from None


def open_sources(
    connection: duckdb.DuckDBPyConnection,
    source: Any,
    settings: ReadSettings,
    schema: Schema,
) -> Iterator[Source]:
    """Each file of a path, a glob or a list of those, or else the dataframe."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not (patterns and all(isinstance(each, str | os.PathLike) for each in patterns)):
        if not hasattr(source, "columns") and not hasattr(source, "schema"):
            raise GraphrecError(f"expected a path or a dataframe, not {type(source).__name__}")
        with blaming("the dataframe"):
            connection.register("frame", source)
            found = Source.of(
                "the dataframe", "dataframe", connection.table("frame"), settings, schema
            )
        yield found
        return
    for path in [path for each in patterns for path in files_of(os.fspath(each))]:
        with blaming(str(path)):
            format, rows = _open_file(connection, path, settings, schema)
            found = Source.of(str(path), format, rows, settings, schema)
        yield found


def files_of(pattern: str) -> list[Path]:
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


def _open_file(
    connection: duckdb.DuckDBPyConnection, path: Path, settings: ReadSettings, schema: Schema
) -> tuple[str, duckdb.DuckDBPyRelation]:
    name = re.sub(r"\.(gz|zst)$", "", path.name.lower())
    if (suffix := Path(name).suffix) in _WORKBOOKS:
        raise GraphrecError("a workbook is not read; in the spreadsheet, Save As CSV UTF-8")
    if suffix in _ARCHIVES:
        raise GraphrecError(f"{suffix} files are not read; unpack it, or pack it with gzip")
    if path.stat().st_size == 0:
        raise GraphrecError("the file is empty")
    format, file = settings.format or _FORMATS.get(suffix, "csv"), file_literal(path)
    format = "mind" if name == "behaviors.tsv" and not settings.format else format
    if format == "parquet":
        return format, connection.sql(f"FROM read_parquet({file})")
    if format == "json" or (format.startswith("amazon") and _FORMATS.get(suffix) == "json"):
        return "json", connection.sql(
            f"FROM read_json({file}, maximum_depth = 1, sample_size = -1)"
        )
    if format in ("mind", "sequences") and not schema.lookup:
        query = MIND if format == "mind" else SEQUENCES
        return format, connection.sql(query.format(file=file, encoding=literal(settings.encoding)))
    layouts = layouts_of(format, schema.ids)
    if not (settings.format or settings.columns) and (named := layout_named(name, schema.ids)):
        layouts = [named]
    for layout in layouts:
        with suppress(GraphrecError, duckdb.Error):
            return layout.format, read_csv(
                connection, path, layout.over(settings), schema, layout.columns.split()
            )
    if settings.format and layouts:  # again, for its message
        read_csv(connection, path, layouts[-1].over(settings), schema, layouts[-1].columns.split())
    return format, read_csv(connection, path, settings, schema)


def _cause(message: str) -> str:
    """DuckDB's message without its advice, which is about SQL options."""
    facts = re.split(r"\n\s*(?:Possible|Try |LINE \d|The search space|  file =)", message)[0]
    facts = re.sub(r"^[\w ]*Error: |Original Line: .*", "", facts)
    facts = re.sub(r"CSV Error on Line: (\d+)", r"line \1:", facts)
    if re.search("when sniffing|state machine", facts):
        return (
            "not a table with one separator and one kind of line ending; see --sep and --encoding"
        )
    hint = " Pass --encoding, such as latin-1 or utf-16." if "encoded" in facts else ""
    hint += " It holds only spaces; delete it." * bool(re.search(r"Original Line: +\n", message))
    hint += f" {QUOTE_ADVICE}." if "unterminated quote" in facts else ""
    return " ".join(facts.split())[:300] + hint
