"""Files and dataframes as DuckDB tables."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from graphrec.config import ReadSettings, Role
from graphrec.data.columns import Schema, match_columns, match_features
from graphrec.data.dialect import QUOTE_ADVICE, read_csv
from graphrec.data.sql import file_literal
from graphrec.errors import GraphrecError

_FORMATS = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
_FORMATS |= {".pq": "parquet", ".tsv": "tsv"}
_UNREADABLE = {".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz"}
# An impression lists what was shown, as in "N1-0 N2-1". A file of tests has no labels.
_MIND = r"""
    SELECT "user", strptime(time, '%m/%d/%Y %I:%M:%S %p') AS time, history,
        regexp_replace(shown, '-[01]$', '') AS item, regexp_extract(shown, '-([01])$', 1) AS label
    FROM (
        SELECT *, unnest(string_split(trim(impressions), ' ')) AS shown
        FROM read_csv({file}, auto_detect = false, sep = '\t', header = false, columns = {{
            id: 'TEXT', "user": 'TEXT', time: 'TEXT', history: 'TEXT', impressions: 'TEXT'
        }})
        WHERE lower(time) IS DISTINCT FROM 'time'
    )
"""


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
        columns = match_columns(rows.columns, settings.columns, schema)
        named = settings.features
        named = (*(named or ()), *settings.item_features) if settings.item_features else named
        features = match_features(rows.columns, columns, named, schema)
        return cls(name, format, rows, columns, features)


@contextmanager
def database() -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database that spills to a temporary folder and downloads nothing."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        tempfile.TemporaryDirectory(prefix="graphrec-") as spill,
        duckdb.connect(config={**offline, "temp_directory": spill}) as connection,
    ):
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield connection


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn a failure into one line that starts with the source's name."""
    try:
        yield
    except GraphrecError as error:
        raise GraphrecError(f"{name}: {error}") from None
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
            format = settings.format or _format(path)
            rows = _open_file(connection, path, format, settings, schema)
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


def _format(path: Path) -> str:
    suffix = Path(re.sub(r"\.(gz|zst)$", "", path.name.lower())).suffix
    if suffix in _UNREADABLE:
        raise GraphrecError(f"{suffix} files are not read; save or unpack it as CSV or Parquet")
    return "mind" if path.name.startswith("behaviors.tsv") else _FORMATS.get(suffix, "csv")


def _open_file(
    connection: duckdb.DuckDBPyConnection,
    path: Path,
    format: str,
    settings: ReadSettings,
    schema: Schema,
) -> duckdb.DuckDBPyRelation:
    if path.stat().st_size == 0:
        raise GraphrecError("the file is empty")
    file = file_literal(path)
    if format == "parquet":
        return connection.sql(f"FROM read_parquet({file})")
    if format == "json":
        return connection.sql(f"FROM read_json({file}, maximum_depth = 1, sample_size = -1)")
    if format == "mind":
        return connection.sql(_MIND.format(file=file))
    return read_csv(connection, path, settings, schema)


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
    hint += f" {QUOTE_ADVICE}." if "unterminated quote" in facts else ""
    return " ".join(facts.split())[:300] + hint
