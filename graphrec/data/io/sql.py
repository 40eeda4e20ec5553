"""Quoting text for DuckDB's SQL, and sampling its tables."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

FIRST_ROWS = 1000  # the rows sampled to infer what a column holds


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """Quote a path for SQL, escaping the brackets and stars that DuckDB would take for a glob."""
    return literal(glob.escape(str(path.absolute())))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def text_of(name: str, type: str) -> str:
    """Return SQL for a column as trimmed text. Floats and decimals lose their trailing zeros."""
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
    """Return each named column's non-empty cells in the first `FIRST_ROWS` rows, as text."""
    if not names:
        return {}
    types = dict(zip(rows.columns, map(str, rows.types), strict=True))
    texts = ", ".join(text_of(name, types[name]) for name in names)
    found = rows.limit(FIRST_ROWS).project(texts).fetchall()
    return {name: [row[n] for row in found if row[n]] for n, name in enumerate(names)}
