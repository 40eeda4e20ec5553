"""Tables of results, streamed to CSV or Parquet."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from graphrec.data.vocabulary import MISSING
from graphrec.errors import GraphrecError
from graphrec.files import check_target, is_parquet, replacing

logger = logging.getLogger("graphrec")

# A spreadsheet takes a cell that starts like this for a formula, unless it is a plain number.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_HEADER_BYTES = 1 << 16
_READS_AS_MISSING = f"^({'|'.join(map(re.escape, MISSING))})$"
_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}


def write_tables(tables: Iterable[pa.Table], path: Path) -> int:
    """Write the tables as one file, in the format that its name says.

    Returns how many cells of a CSV got a leading apostrophe so that a spreadsheet shows them as
    text. Parquet is always exact.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not is_parquet(path) and suffix not in _SEPARATORS:
        raise GraphrecError(f"{path}: name a .csv, .csv.gz, .tsv or .parquet file")
    with replacing(path) as partial:
        first = next(tables := iter(tables))
        check_output(path, columns=first.column_names)
        if is_parquet(path):
            with parquet.ParquetWriter(partial, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
            return 0
        with pa.output_stream(partial) as sink:
            return write_csv(chain([first], tables), sink, _SEPARATORS[suffix])


def check_output(
    path: Path, inputs: Iterable[str | Path] = (), columns: Sequence[str] = ()
) -> None:
    """Raise if `check_target` refuses the path, or if writing would overwrite a table of data.

    An existing table counts as data if it has a column of users or items, and neither scores nor
    vectors. It may still be replaced by a table with the same `columns`, as a simulated log is.
    """
    check_target(path, inputs)
    names = _column_names(path.expanduser())
    if len(names) < 2 or names == list(columns) or {"score", "vector"} & {*names}:
        return
    from graphrec.data.roles import ITEMS, USERS, is_header  # a slow import

    if any(is_header(names, {}, schema) for schema in (ITEMS, USERS)):
        raise GraphrecError(
            f"{path} holds data and not earlier results (its columns are {', '.join(names[:5])}); "
            "write to another file, or delete this one first"
        )


def write_csv(tables: Iterable[pa.Table], sink: Any, separator: str = ",") -> int:
    """Write the tables under one header. Returns how many cells got a leading apostrophe."""
    escaped = 0
    for number, table in enumerate(tables):
        if number == 0:
            names = table.column_names
            escaped += _write_rows(pa.table([[name] for name in names], names), sink, separator)
        escaped += _write_rows(table, sink, separator)
    if escaped:
        logger.info(
            f"{escaped:,} cells that a spreadsheet would run got a leading '; Parquet is exact."
        )
    return escaped


def _write_rows(table: pa.Table, sink: Any, separator: str) -> int:
    """Write CSV rows with no header, and return how many formula-like cells were escaped."""
    escaped, needs_quotes = 0, False
    for position, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_large_string(cells.type) or pa.types.is_string(cells.type):
            needs_quotes |= _count(cells, f'[{separator};"\t\r\n]|{_READS_AS_MISSING}') > 0
            if _count(cells, _FORMULA):
                is_number = pc.match_substring_regex(cells, _NUMBER)
                quoted = pc.replace_substring_regex(cells, _FORMULA, r"'\1")
                safe = pc.if_else(is_number, cells, quoted)
                escaped += pc.sum(pc.not_equal(safe, cells)).as_py()
                table = table.set_column(position, name, safe)
    quoting = "needed" if needs_quotes else "none"
    options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    csv.write_csv(table, sink, options)
    return escaped


def _column_names(path: Path) -> list[str]:
    """The header of an existing table. A file that is absent or unreadable has none."""
    try:
        if is_parquet(path):
            return parquet.read_schema(path).names
        with pa.input_stream(path) as file:
            header = file.read(_HEADER_BYTES).decode("utf-8-sig", "replace").partition("\n")[0]
    except (OSError, pa.ArrowException):
        return []
    return [name.strip('" \r') for name in re.split(r"[,;|\t]", header)]


def _count(cells: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py()
