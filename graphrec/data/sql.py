"""Users' text quoted for DuckDB, and samples of its tables."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

FIRST_ROWS = 1000  # as many as are looked at to tell what a column holds


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB would take brackets and stars in a name for a glob."""
    return literal(glob.escape(str(path.absolute())))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def sample_of(rows: "DuckDBPyRelation", names: Sequence[str]) -> dict[str, list[str]]:
    """The filled cells of these columns in the first rows, as text."""
    if not names:
        return {}
    texts = ", ".join(f"trim({identifier(name)}::VARCHAR)" for name in names)
    found = rows.limit(FIRST_ROWS).project(texts).fetchall()
    return {name: [row[n] for row in found if row[n]] for n, name in enumerate(names)}
