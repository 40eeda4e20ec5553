"""A file with one item on each line."""

import csv
from pathlib import Path

from graphrec.errors import GraphrecError


def read_item_list(path: Path) -> list[str]:
    """Every cell that is not blank. A header is an id like any other, and names no item."""
    try:
        with path.expanduser().open(encoding="utf-8-sig", newline="") as file:
            rows = [
                [cell.strip() for cell in row if cell.strip()]
                for row in csv.reader(file, strict=True)
            ]
    except (UnicodeError, csv.Error) as error:
        raise GraphrecError(f"{path}: not UTF-8 text with one id on each line: {error}") from None
    if wide := next((row for row in rows if len(row) > 1), None):
        raise GraphrecError(f"{path}: expected one id on each line, not {', '.join(wide[:3])}")
    return [cell for row in rows for cell in row]
