"""From files and dataframes to `Interactions`."""

import logging
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from graphrec.config import FeatureKind, ReadSettings
from graphrec.data.cells import FEATURE, as_sql
from graphrec.data.columns import EVENTS, OCCASIONS, Schema, kinds_by_column, match_features, plain
from graphrec.data.impressions import Impressions
from graphrec.data.interactions import Features, Interactions, Origin
from graphrec.data.joined import split_histories
from graphrec.data.labels import (
    check_for_hidden_labels,
    check_for_twins_of_the_label,
    label_events,
    weight_sql,
)
from graphrec.data.ragged import Ragged
from graphrec.data.sources import Source, blaming, database, open_sources
from graphrec.data.sql import identifier
from graphrec.data.vocabulary import Vocabulary
from graphrec.errors import GraphrecError

logger = logging.getLogger("graphrec")

# An id's several quantities are averaged, and any other values are listed.
_MERGED = """if(count(DISTINCT {0}) > 1 AND count(try_cast({0} AS DOUBLE)) = count({0})
        AND bool_or(try_cast({0} AS DOUBLE) % 1 != 0),
    round(avg(try_cast({0} AS DOUBLE)), 9)::VARCHAR, string_agg(DISTINCT {0}, '|' ORDER BY {0}))"""
_MEANINGS = ("rating_above", "types", "features", "item_features", "kinds")


def read(source: Any, **options: Any) -> Interactions:
    """Read a log from a path, a glob, or a pandas, polars or Arrow table.

    Options are `columns`, `format`, `sep`, `header`, `encoding`, `time_format`, `rating_above`,
    `types` and `features`. Events are ordered by time; where times are equal or absent, they keep
    the file's order.
    """
    settings = ReadSettings.parse(options)
    with database() as connection:
        sources = _load(connection, source, settings, EVENTS)
        first = sources[0]
        with blaming(first.name if len(sources) == 1 else str(source)):
            used = {*first.columns.values(), *first.features}
            unused = [name for name in first.rows.columns if name not in used]
            check_for_hidden_labels(first, unused, settings)
            without_ids = _drop(connection, '"user" IS NULL OR item IS NULL')
            label, rule, weights = label_events(connection, first, settings)
            dropped = without_ids, _drop(connection, f"{label} IS NULL")
            if not connection.sql(f"FROM events WHERE {label} LIMIT 1").fetchall():
                cause = f", where {rule}" if rule else " of a type that counts" * bool(weights)
                raise GraphrecError(f"no events: no row has a user and an item{cause}")
            check_for_twins_of_the_label(connection, first, label)
            files = [each.name for each in sources]
            origin = Origin(
                files,
                first.format,
                first.columns,
                unused,
                *dropped,
                rule,
                weights,
                settings.model_dump(mode="json", exclude_defaults=True),
            )
            log = _index(connection, origin, label, first.features)
            kinds = kinds_by_column(first.rows.columns, settings.kinds)
            of_items = match_features(
                first.rows.columns, first.columns, settings.item_features, EVENTS
            )
            return replace(log, features=Features(kinds=kinds, of_items=of_items)).positives()


def as_log(source: Any, settings: ReadSettings) -> Interactions:
    if not isinstance(source, Interactions):
        return read(source, **settings.model_dump())
    for key, value in settings.model_dump(mode="json", exclude_defaults=True).items():
        if key in _MEANINGS and source.origin.settings.get(key) != value:
            raise GraphrecError(f"this log was read without read.{key}={value}; pass it to `read`")
    return source


def read_table(source: Any, schema: Schema, **options: Any) -> pa.Table:
    """Every row in the source's order, with a column named for each role found."""
    with database() as connection:
        _load(connection, source, ReadSettings.parse(options), schema)
        return connection.table("events").to_arrow_table()


def read_lookup(
    source: Any, schema: Schema, settings: ReadSettings
) -> tuple[pa.Table, pa.Table | None, dict[str, FeatureKind]]:
    """Each id's features, its title from its first row that has one, and the features' kinds.

    An id with several rows has all their values.
    """
    with database() as connection:
        first = _load(connection, source, settings, schema)[0]
        with blaming(first.name):
            kinds = kinds_by_column(first.rows.columns, settings.kinds)
        used = {*first.columns.values(), *first.features}
        if settings.features is None and (
            unused := [n for n in first.rows.columns if n not in used]
        ):
            advice = f"--set {schema.ids[0]}s.features=... names the columns to use"
            logger.warning(f"{first.name}: {', '.join(map(repr, unused))} left out; {advice}")
        columns = [identifier(FEATURE + name) for name in first.features]
        merged = [_MERGED.format(each) for each in columns]
        titled = ["arg_min(title, rowid)"] * ("title" in first.columns)
        key = identifier(schema.ids[0])
        table = connection.sql(f"""
            SELECT {", ".join([key, *merged, *titled])} FROM events
            WHERE {key} IS NOT NULL GROUP BY {key} ORDER BY {key}
        """).to_arrow_table()
    ids, *texts = (each.cast(pa.large_string()) for each in table.columns)
    titles = None
    if titled and (title := texts.pop()).null_count < len(title):
        titles = pa.table({"id": ids, "title": title})
        kinds.setdefault(first.columns["title"], "text")
    return (
        pa.table([ids, *texts], ["id", *(f"{schema.ids[0]}s.{n}" for n in first.features)]),
        titles,
        kinds,
    )


def _load(
    connection: duckdb.DuckDBPyConnection,
    source: Any,
    settings: ReadSettings,
    schema: Schema,
) -> list[Source]:
    """Fill the table `events`, with a column named for each role found."""
    sources: list[Source] = []
    for each in open_sources(connection, source, settings, schema):
        with blaming(each.name):
            rows = each.rows.project(as_sql(each, schema, settings.time_format))
            if not sources:
                rows.create("events")
            elif rows.columns == connection.table("events").columns:
                rows.insert_into("events")
            else:
                found, expected = (", ".join([*s.columns, *s.features]) for s in (each, sources[0]))
                raise GraphrecError(f"has {found}, but {sources[0].name} has {expected}")
        sources.append(each)
    return sources


def _drop(connection: duckdb.DuckDBPyConnection, condition: str) -> int:
    return connection.execute(f"DELETE FROM events WHERE {condition}").fetchall()[0][0]


def _index(
    connection: duckdb.DuckDBPyConnection, origin: Origin, label: str, features: list[str]
) -> Interactions:
    """Number the ids in text order, which no event's place in the file can change."""
    is_joined, timed = "history" in origin.columns, "time" in origin.columns
    if is_joined:
        split_histories(connection)
    mentioned = {"user": "", "item": "UNION SELECT unnest(ids) FROM histories" * is_joined}
    for role in EVENTS.ids:
        connection.execute(f"""
            CREATE TABLE {role}s AS
            SELECT id, (row_number() OVER (ORDER BY id) - 1)::INTEGER AS code
            FROM (SELECT DISTINCT "{role}" AS id FROM events {mentioned[role]})
        """)
    users, items = (
        Vocabulary(connection.sql(f"SELECT id FROM {role}s ORDER BY code").to_arrow_table()["id"])
        for role in EVENTS.ids
    )
    numbers: dict[str, str] = {role: role for role in ("time", "rating") if role in origin.columns}
    if connection.sql(f"FROM events WHERE NOT {label} LIMIT 1").fetchall():
        numbers["label"] = label
    if len({*origin.type_weights.values()} - {0, None}) > 1:
        numbers["weight"] = f"if({label}, {weight_sql(origin.type_weights)}, 1)"
    numbers |= {"history": "histories.code"} if is_joined else {}
    selected = ["users.code", "items.code", *numbers.values()]
    # Where times do not tell, a longer pre-joined history is a later one; then the file decides.
    first_seen = "min(events.rowid) OVER (PARTITION BY users.code, histories.code)"
    clock = "time, " * timed + f"len(histories.ids), {first_seen}, " * is_joined
    table = connection.sql(f"""
        SELECT {", ".join([*selected, *(identifier(FEATURE + name) for name in features)])}
        FROM events JOIN users ON "user" = users.id JOIN items ON item = items.id
        {"JOIN histories ON coalesce(history, '') = histories.cell" * is_joined}
        ORDER BY users.code, {clock} events.rowid
    """).to_arrow_table()
    owners, values, *arrays = (np.array(each.to_numpy()) for each in table.columns[: len(selected)])
    sequences, fields = (
        Ragged.from_lengths(values, np.bincount(owners)),
        dict(zip(numbers, arrays, strict=True)),
    )
    if timed:
        fields["time"] = _in_seconds(fields["time"])
    texts = [each.cast(pa.large_string()) for each in table.columns[len(selected) :]]
    parts = (users, items, sequences, fields, origin, pa.table(texts, features) if texts else None)
    if is_joined:
        lists = connection.sql("SELECT ids FROM histories ORDER BY code").to_arrow_table()["ids"]
        return Impressions(*parts, histories=items.encode_lists(lists))
    return Impressions(*parts) if "label" in fields else Interactions(*parts)


def read_occasions(
    source: Any, settings: ReadSettings, features: list[str]
) -> tuple[pa.Table, pa.ChunkedArray | None, dict[str, pa.ChunkedArray]]:
    """Pairs to score in the source's order, with any histories and such features as it has."""
    with database() as connection:
        first = _load(connection, source, settings, replace(OCCASIONS, described=bool(features)))[0]
        rows = "FROM events"
        if "history" in first.columns:
            split_histories(connection)
            rows = """SELECT events.* REPLACE (ids AS history) FROM events
                JOIN histories ON coalesce(history, '') = cell ORDER BY events.rowid"""
        table = connection.sql(rows).to_arrow_table()
    found = {plain(name): table[FEATURE + name] for name in first.features}
    keys = {name: plain(name.removeprefix("users.")) for name in features}
    given = {name: found[key] for name, key in keys.items() if key in found}
    histories = table["history"] if "history" in first.columns else None
    return table.select(["user", "item"]), histories, given


def _in_seconds(times: np.ndarray) -> np.ndarray:
    """Unix times past the year 5000 are really milli-, micro- or nanoseconds."""
    per_second = 1
    while np.abs(times).max() / per_second >= 1e11:
        per_second *= 1000
    return times / per_second
