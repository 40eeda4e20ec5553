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


def text_of(name: str, type: str) -> str:
    """SQL for a column's cells as trimmed text, with numbers as people write them."""
    column = identifier(name)
    if type in ("FLOAT", "DOUBLE"):
        # pandas turns whole numbers into floats as soon as one is missing.
        whole = rf"regexp_replace({column}::VARCHAR, '\.0$', '')"
        return f"CASE WHEN NOT isnan({column}) THEN {whole} END"
    if type.startswith("DECIMAL") and not type.endswith((",0)", "]")):
        return rf"regexp_replace({column}::VARCHAR, '\.?0+$', '')"
    if type == "JSON":
        return f"trim({column} ->> '$')"
    return f"trim({column}::VARCHAR)"


def sample_of(rows: "DuckDBPyRelation", names: Sequence[str]) -> dict[str, list[str]]:
    """The filled cells of these columns in the first rows, as text."""
    if not names:
        return {}
    types = dict(zip(rows.columns, map(str, rows.types), strict=True))
    texts = ", ".join(text_of(name, types[name]) for name in names)
    found = rows.limit(FIRST_ROWS).project(texts).fetchall()
    return {name: [row[n] for row in found if row[n]] for n, name in enumerate(names)}
