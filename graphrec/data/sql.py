"""Users' text, quoted for DuckDB."""

import glob
from collections.abc import Iterable
from pathlib import Path


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB would take brackets and stars in a name for a glob."""
    return literal(glob.escape(str(path.absolute())))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"
