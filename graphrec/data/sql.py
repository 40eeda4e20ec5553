"""Users' text, quoted for DuckDB."""

from collections.abc import Iterable


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"
