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

    from graphrec.serving.results import Reason, Recommendation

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


def deliver_results(
    results: list["Recommendation"], output: Path | None, as_json: bool, **leading: str | None
) -> None:
    """Send the results to `output` or to stdout, one row each.

    The columns are the constants in `leading`, then item, rank and score. The columns title,
    popular and because are added only if some result has a value for them.
    """
    import pyarrow as pa

    columns: dict[str, Any] = {
        **{name: pa.array([text] * len(results), pa.string()) for name, text in leading.items()},
        "item": pa.array([each.item for each in results], pa.string()),
        "rank": pa.array(range(1, len(results) + 1), pa.int64()),
        "score": pa.array([each.score for each in results], pa.float64()),
    }
    nested = as_json and output is None
    optional: dict[str, list[Any]] = {
        "title": [each.title for each in results],
        "popular": [each.popular for each in results],
        "because": [
            [r._asdict() for r in each.because] if nested else "; ".join(map(_label, each.because))
            for each in results
        ],
    }
    columns |= {name: cells for name, cells in optional.items() if any(cells)}
    deliver([pa.table(columns)], output, as_json, few=True)


def _label(reason: "Reason") -> str:
    name = reason.item if reason.title is None else f"{reason.item} {reason.title}"
    edge = "no edge" if reason.edge is None else f"edge {reason.edge:.3g}"
    return f"{name} [{reason.share:.0%}, {edge}]"


def _without_nan(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with None at any depth."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_nan(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
