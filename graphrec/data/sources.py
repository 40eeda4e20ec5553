"""Files and dataframes as DuckDB tables."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from graphrec.config import ReadSettings, Role
from graphrec.data.columns import EVENTS, Schema, match_columns, match_features
from graphrec.data.database import blaming
from graphrec.data.layouts import as_diginetica
from graphrec.data.opening import open_file, paths_in
from graphrec.data.tidying import tidied
from graphrec.errors import GraphrecError

FIRST_ROWS = 1000
_TYPED = ("json", "parquet", "dataframe")


@dataclass(frozen=True)
class Source:
    """One file or dataframe, and the column that plays each role."""

    name: str
    format: str
    rows: duckdb.DuckDBPyRelation
    first_rows: duckdb.DuckDBPyRelation  # cheap to ask again and again
    types: dict[str, str]  # of every column
    columns: dict[Role, str]
    features: list[str]
    date_format: str | None = None

    @property
    def is_text(self) -> bool:
        return self.format not in _TYPED

    @property
    def unused(self) -> list[str]:
        used = {*self.columns.values(), *self.features}
        return [name for name in self.types if name not in used]


def open_sources(
    connection: duckdb.DuckDBPyConnection,
    source: Any,
    settings: ReadSettings,
    schema: Schema,
    tidy: bool,
) -> Iterator[Source]:
    """Each file of a path, a glob or a list of those, or else the dataframe."""

    def opened(name: str, format: str, rows: duckdb.DuckDBPyRelation) -> Source:
        rows, own = as_diginetica(rows) if schema is EVENTS else (rows, {})
        types = dict(zip(rows.columns, map(str, rows.types), strict=True))
        columns = match_columns([*types], own | settings.columns, schema)
        named = settings.features
        named = (*(named or ()), *settings.item_features) if settings.item_features else named
        features = match_features([*types], columns, named, schema)
        first_rows = rows.limit(FIRST_ROWS)
        if format not in ("parquet", "dataframe"):
            first_rows.create(table := f"first_{secrets.token_hex(8)}")
            first_rows = connection.table(table)
        return Source(name, format, rows, first_rows, types, columns, features)

    if (paths := paths_in(source)) is None:
        if not hasattr(source, "columns") and not hasattr(source, "schema"):
            raise GraphrecError(f"expected a path or a dataframe, not {type(source).__name__}")
        with blaming("the dataframe"):
            connection.register("frame", source)
            yield opened("the dataframe", "dataframe", connection.table("frame"))
    for path in paths or ():
        with blaming(str(path)):
            file = tidied(connection, path, settings.encoding) if tidy else path
            yield opened(str(path), *open_file(connection, file, settings, schema))
