"""Files and dataframes as DuckDB tables."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from graphrec.config import ReadSettings, Role
from graphrec.data.columns import EVENTS, Schema, match_columns, match_features
from graphrec.data.database import blaming
from graphrec.data.layouts import as_diginetica
from graphrec.data.opening import files_of, open_file
from graphrec.errors import GraphrecError


@dataclass(frozen=True)
class Source:
    """One file or dataframe, and the column that plays each role."""

    name: str
    format: str
    rows: duckdb.DuckDBPyRelation
    columns: dict[Role, str]
    features: list[str]
    date_format: str | None = None

    @classmethod
    def of(
        cls,
        name: str,
        format: str,
        rows: duckdb.DuckDBPyRelation,
        settings: ReadSettings,
        schema: Schema,
    ) -> "Source":
        rows, own = as_diginetica(rows) if schema is EVENTS else (rows, {})
        columns = match_columns(rows.columns, own | settings.columns, schema)
        named = settings.features
        named = (*(named or ()), *settings.item_features) if settings.item_features else named
        features = match_features(rows.columns, columns, named, schema)
        return cls(name, format, rows, columns, features)

    @property
    def is_text(self) -> bool:
        return self.format not in ("json", "parquet", "dataframe")

    @property
    def unused(self) -> list[str]:
        used = {*self.columns.values(), *self.features}
        return [name for name in self.rows.columns if name not in used]


def open_sources(
    connection: duckdb.DuckDBPyConnection,
    source: Any,
    settings: ReadSettings,
    schema: Schema,
) -> Iterator[Source]:
    """Each file of a path, a glob or a list of those, or else the dataframe."""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not (patterns and all(isinstance(each, str | os.PathLike) for each in patterns)):
        if not hasattr(source, "columns") and not hasattr(source, "schema"):
            raise GraphrecError(f"expected a path or a dataframe, not {type(source).__name__}")
        with blaming("the dataframe"):
            connection.register("frame", source)
            found = Source.of(
                "the dataframe", "dataframe", connection.table("frame"), settings, schema
            )
        yield found
        return
    for path in [path for each in patterns for path in files_of(os.fspath(each))]:
        with blaming(str(path)):
            format, rows = open_file(connection, path, settings, schema)
            found = Source.of(str(path), format, rows, settings, schema)
        yield found
