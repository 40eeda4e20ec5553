"""Tables of results, streamed to CSV or Parquet."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from graphrec.data.vocabulary import MISSING
from graphrec.errors import GraphrecError
from graphrec.files import replacing

# What a spreadsheet would run. Ids such as "-5" or "-Ab3x" run nothing, and are left alone.
_FORMULA = r"^(\s*(?:=|[-+@].*[(|!]))"
_READS_AS_MISSING = f"^({'|'.join(map(re.escape, MISSING))})$"
_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}


def write_tables(tables: Iterable[pa.Table], path: Path) -> int:
    """Write the tables as one file, in the format that its name says.

    Returns how many cells of a CSV got a leading apostrophe so that a spreadsheet shows them as
    text. Parquet is always exact.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.suffix.lower() == ".parquet":
        with replacing(path) as partial:
            first = next(tables := iter(tables))
            with parquet.ParquetWriter(partial, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
        return 0
    if suffix not in _SEPARATORS:
        raise GraphrecError(f"{path}: name a .csv, .csv.gz, .tsv or .parquet file")
    with replacing(path) as partial, pa.output_stream(partial) as sink:
        return write_csv(tables, sink, _SEPARATORS[suffix])


def write_csv(tables: Iterable[pa.Table], sink: Any, separator: str = ",") -> int:
    escaped = 0
    for number, table in enumerate(tables):
        if number == 0:
            sink.write(f"{separator.join(table.column_names)}\n".encode())
        needs_quotes = False
        for place, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
            if pa.types.is_large_string(cells.type) or pa.types.is_string(cells.type):
                needs_quotes |= _count(cells, f'[{separator};"\r\n]|{_READS_AS_MISSING}') > 0
                if formulas := _count(cells, _FORMULA):
                    safe = pc.replace_substring_regex(cells, _FORMULA, r"'\1")
                    table, escaped = table.set_column(place, name, safe), escaped + formulas
        quoting = "needed" if needs_quotes else "none"
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        csv.write_csv(table, sink, options)
    return escaped


def _count(cells: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py()
