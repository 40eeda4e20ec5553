"""Reading tables that are not logs: edges, catalogues, and pairs to score."""

import logging
from dataclasses import replace
from typing import Any

import pyarrow as pa

from graphrec.config import FeatureKind, LookupSettings, ReadSettings
from graphrec.data.io.cells import FEATURE
from graphrec.data.io.database import database, errors_prefixed_with
from graphrec.data.io.histories import split_histories
from graphrec.data.io.loading import load
from graphrec.data.io.sql import identifier
from graphrec.data.roles import PAIRS, Schema, kinds_by_column, plain
from graphrec.errors import GraphrecError

logger = logging.getLogger("graphrec")

# An id's several quantities are averaged, and any other values are listed.
_MERGED = """if(len({0}) > 1 AND list_count({1}) = len({0})
        AND list_bool_or([n % 1 != 0 FOR n IN {1}]),
    round(list_avg({1}), 9)::VARCHAR, nullif(array_to_string(list_sort({0}), '|'), ''))"""


def read_table(source: Any, schema: Schema, **options: Any) -> pa.Table:
    """Read every row in the source's order, with a column named for each role found."""
    with database() as connection:
        load(connection, source, _layout_only(ReadSettings.parse(options)), schema)
        return connection.table("events").to_arrow_table()


def read_lookup(
    source: Any, schema: Schema, settings: LookupSettings
) -> tuple[pa.Table, pa.Table | None, dict[str, FeatureKind]]:
    """Read a file of items or users into a table with one row for each id.

    An id with several rows gets all their values joined by "|", or their mean if they are numbers
    and some are fractional. Its title comes from its first row that has one.

    Returns:
        The table of `id` and features, a table of `id` and `title` or None, and the feature kinds.
    """
    with database() as connection:
        first = load(connection, source, ReadSettings(**dict(settings)), schema)[0]
        with errors_prefixed_with(first.name):
            kinds = kinds_by_column([*first.types], first.features, settings.kinds)
        if settings.features is None and (unused := first.unused):
            advice = f"--set {schema.ids[0]}s.features=... names the columns to use"
            logger.warning(f"{first.name}: {', '.join(map(repr, unused))} left out; {advice}")
        key, titled = identifier(schema.ids[0]), "title" in first.columns
        connection.execute(f"DELETE FROM events WHERE {key} IS NULL")
        columns = [identifier(FEATURE + name) for name in first.features]
        query = f"SELECT {', '.join([key, *columns, *['title'] * titled])} FROM events"
        repeated = f"SELECT 1 FROM events GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
        if connection.sql(repeated).fetchall():
            # Lists, since a DISTINCT aggregate takes a table of its own for each column.
            values = [f"list_distinct(list({each}))" for each in columns]
            merged = [_MERGED.format(each, f"try_cast({each} AS DOUBLE[])") for each in values]
            merged += ["arg_min(title, rowid)"] * titled
            query = f"SELECT {', '.join([key, *merged])} FROM events GROUP BY {key}"
        table = connection.sql(f"{query} ORDER BY {key}").to_arrow_table()
    ids, *texts = (each.cast(pa.large_string()) for each in table.columns)
    titles = None
    if titled and (title := texts.pop()).null_count < len(title):
        titles = pa.table({"id": ids, "title": title})
        kinds.setdefault(first.columns["title"], "text")
    names = ["id", *(f"{schema.ids[0]}s.{name}" for name in first.features)]
    return pa.table([ids, *texts], names), titles, kinds


def read_pairs(
    source: Any, settings: ReadSettings, features: list[str]
) -> tuple[pa.Table, pa.ChunkedArray | None, dict[str, pa.ChunkedArray]]:
    """Read the user and item pairs to score, in the source's order.

    Returns the pairs, each pair's history if there is such a column, and those of the named
    `features` that the source has.
    """
    with database() as connection:
        schema = replace(PAIRS, rest_are_features=bool(features))
        first = load(connection, source, _layout_only(settings), schema)[0]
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


def _layout_only(settings: ReadSettings) -> ReadSettings:
    """Return the settings, or raise if any that was given applies only to a log of events."""
    layout = {"columns", "format", "sep", "header", "quoted", "encoding"}
    if unused := min(settings.model_dump(exclude_defaults=True).keys() - layout, default=None):
        raise GraphrecError(f"read.{unused} is for a log of events, and has no effect on this file")
    return settings
