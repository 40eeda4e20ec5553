"""Opening files and dataframes as DuckDB tables, and finding which column has which role.

A role is what a column means to graphrec, such as the user, item, time, event type or weight.
"""

import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import duckdb

from graphrec.config import ReadSettings, Role
from graphrec.data.io.columns import inference
from graphrec.data.io.columns.dates import holds_dates, holds_times_of_day
from graphrec.data.io.database import errors_prefixed_with
from graphrec.data.io.formats.exports import reshaped
from graphrec.data.io.formats.layouts import advice_for
from graphrec.data.io.formats.opening import FORMATS, open_file, open_frame, unused_settings
from graphrec.data.io.paths import partitions_of, paths_in
from graphrec.data.io.sql import FIRST_ROWS, identifier, literal, sample_of
from graphrec.data.roles import (
    EVENTS,
    NoColumn,
    Schema,
    match_columns,
    match_features,
    plain,
    usual_column,
)
from graphrec.errors import GraphrecError

DATAFRAME = "the dataframe"


@dataclass(frozen=True)
class Source:
    """One opened file or dataframe. `columns` maps each role to the name of its column."""

    name: str
    format: str
    rows: duckdb.DuckDBPyRelation
    first_rows: duckdb.DuckDBPyRelation  # a sample that is cheap to query repeatedly
    types: dict[str, str]  # the DuckDB type of every column
    partitions: list[str]  # the columns that come from its folders' names
    columns: dict[Role, str]
    features: list[str]
    day: str | None = None  # the column of dates, if the time column has only times of day
    quantity: str | None = None  # a column with no role, which may turn out to hold returns
    order_columns: list[str] = field(default_factory=list)  # they tell one day's events apart
    date_format: str | None = None
    size: int = 0  # its number of rows, once they are loaded

    @property
    def is_text(self) -> bool:
        return self.format != "dataframe" and FORMATS[self.format].is_text

    @property
    def unused(self) -> list[str]:
        used = {*self.columns.values(), *self.features, *self.partitions, self.day}
        return [name for name in self.types if name not in used]


def open_sources(
    connection: duckdb.DuckDBPyConnection, source: Any, settings: ReadSettings, schema: Schema
) -> Iterator[Source]:
    """Yield a `Source` for a dataframe, or for each file of a path, folder, glob or list."""
    if (paths := paths_in(source)) is None:
        with errors_prefixed_with(DATAFRAME):
            rows = open_frame(connection, source)
            yield _matched(connection, DATAFRAME, "dataframe", rows, {}, settings, schema)
    inferred: dict[Role, str] = {}
    for path in paths or ():
        with errors_prefixed_with(str(path)):
            format, rows = open_file(connection, path, settings, schema)
            # Reuse the roles inferred from earlier files, since this one may show too little.
            shared = {role: name for role, name in inferred.items() if name in rows.columns}
            own = settings.model_copy(update={"columns": shared | settings.columns})
            partitions = partitions_of(path)
            found = _matched(connection, str(path), format, rows, partitions, own, schema)
            inferred |= {r: n for r, n in found.columns.items() if r in ("time", "type")}
            yield found


def _matched(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    format: str,
    rows: duckdb.DuckDBPyRelation,
    partitions: Mapping[str, str | None],
    settings: ReadSettings,
    schema: Schema,
) -> Source:
    """Build a `Source` from opened rows: add the partition columns, and find roles and features."""
    if unused := unused_settings(format, settings):
        raise GraphrecError(f"read.{unused[0]} has no effect on {format}; leave it out")
    rows, known = reshaped(rows) if schema is EVENTS else (rows, {})
    own, taken = rows.columns, set(map(plain, rows.columns))
    keys = [key for key in partitions if plain(key) not in taken]
    for key in keys:
        value = "NULL" if partitions[key] is None else literal(partitions[key] or "")
        rows = rows.project(f"*, {value}::VARCHAR AS {identifier(key)}")
    first_rows = rows.limit(FIRST_ROWS)
    if format not in ("parquet", "dataframe"):
        first_rows.create(table := f"first_{secrets.token_hex(8)}")
        first_rows = connection.table(table)
    given = known | settings.columns
    try:
        columns = match_columns(own, given, schema, keys)
    except NoColumn as error:
        raise GraphrecError(f"{error}; {_advice(own, first_rows, schema)}") from None
    named = settings.features
    named = (*(named or ()), *settings.item_features) if settings.item_features else named
    features = match_features(own if named is None else [*own, *keys], columns, named, schema)
    types = dict(zip(rows.columns, map(str, rows.types), strict=True))
    source = Source(name, format, rows, first_rows, types, keys, columns, features)
    return _with_inferred_roles(source, given) if schema is EVENTS else source


def _with_inferred_roles(source: Source, given: Mapping[Role, Any]) -> Source:
    """Infer the roles that column names did not settle, such as time and type, from sampled values.

    The file's own columns are preferred to partition columns, which come from its folders' names.
    """
    columns, day = dict(source.columns), None
    flat = [n for n in source.unused if not re.search(r"\]$|^STRUCT|^MAP|BLOB", source.types[n])]
    sample = sample_of(source.first_rows, [*flat, *source.partitions, *columns.values()])
    own, folders = ({name: sample[name] for name in names} for names in (flat, source.partitions))
    if holds_dates(items := sample[columns["item"]]) and ":" in items[0]:
        raise GraphrecError(f"the item column {columns['item']!r} holds times; see --columns")

    def is_open(role: Role) -> bool:
        return role not in columns and role not in given

    if is_open("type") and (name := inference.type_column(own)):
        columns["type"] = name
    if is_open("time") and (
        name := inference.time_column(own) or inference.time_column(folders, must_be_sure=False)
    ):
        columns["time"] = inference.time_of_day_column(own) or name
    for role in filter(is_open, EVENTS.extras):
        if name := usual_column(source.partitions, role):
            columns[role] = name
    time = columns.get("time")
    if time and "time" not in given and (finer := inference.finer_time_column(sample[time], own)):
        columns["time"], day = finer, time
    if time and not day:
        day = next((name for name in flat if plain(name) == "date"), None)
        if not day and holds_times_of_day(sample[time]):
            day = inference.time_column(own, False) or inference.time_column(folders, False)
    names = [*flat, *source.features]
    quantity = inference.quantity_column(names, columns) if "weight" not in given else None
    orders = inference.order_columns(flat) if time else []
    orders += source.partitions * (time in source.partitions)
    columns = {role: columns[role] for role in EVENTS.ids + EVENTS.extras if role in columns}
    return replace(source, columns=columns, day=day, quantity=quantity, order_columns=orders)


def _advice(names: list[str], first_rows: duckdb.DuckDBPyRelation, schema: Schema) -> str:
    """Suggest flags that would read a file whose id columns were not found."""
    is_log = schema.ids == EVENTS.ids
    if "::" in names[0]:
        return "--format movielens reads its layout; or give --sep :: and --columns"
    if len(schema.ids) == 2 and len(names) == 1 and " " in names[0]:
        edges = "; an edge list goes in embed --edges" * (len(names[0].split()) == 2)
        return f"--format sequences reads a user and then their items on each line{edges}"
    if is_log and len(names) > 1 and re.fullmatch("column0+", names[0]):
        return advice_for(list(sample_of(first_rows, names).values()))
    example = ",".join(f"{role}={position}" for position, role in enumerate(schema.ids))
    advice = f"name the columns or their positions, as in --columns {example}"
    advice += ", or the separator with --sep" * (len(names) == 1)
    if is_log and (found := [role for role in schema.ids if usual_column(names, role)]):
        advice += f"; a file that describes {found[0]}s goes in --{found[0]}s"
    return advice
