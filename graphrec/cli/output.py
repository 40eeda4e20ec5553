"""What commands print. Results go to stdout, and remarks to stderr."""

import json
import logging
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

remark = logging.getLogger("graphrec").info


def meaning_of_scores(are_probabilities: bool) -> str:
    """Return the sentence that tells the user whether scores are probabilities."""
    if are_probabilities:
        return "Scores are probabilities of a positive, for rows like those of the log."
    return "Scores rank items; they are not click probabilities."


def print_json(document: Any) -> None:
    print(json.dumps(_without_nan(document), indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns that are never cut or wrapped, however narrow the terminal."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)


def printable(text: str) -> str:
    """Escape any control characters, so that an id cannot send commands to the terminal."""
    return text if text.isprintable() else repr(text)


def deliver(tables: Iterable["pa.Table"], output: Path | None, as_json: bool, few: bool) -> None:
    """Send rows to a file, or to stdout: as JSON, as a table if they are few, or else as CSV."""
    from graphrec.data.io.writing import write_csv, write_tables

    if output is not None:
        write_tables(tables, output)
        remark(f"Wrote {output}")
        if as_json:
            print_json({"output": str(output)})
    elif as_json:
        print_json([row for table in tables for row in table.to_pylist()])
    elif few:
        (table,) = tables
        cells = [
            [f"{cell:.4f}" if isinstance(cell, float) else str(cell or "") for cell in row.values()]
            for row in table.to_pylist()
        ]
        print_table(table.column_names, cells)
    else:
        write_csv(tables, sys.stdout.buffer)


def _without_nan(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None at any depth."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_nan(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
