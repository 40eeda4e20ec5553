"""Reading files and dataframes into `Interactions`."""

import logging
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np

from graphrec.config import ReadSettings
from graphrec.data.duplicates import duplicates
from graphrec.data.interactions import Features, Interactions
from graphrec.data.io.database import database, errors_prefixed_with
from graphrec.data.io.false_times import false_times
from graphrec.data.io.histories import remove_padding, split_histories
from graphrec.data.io.indexing import indexed
from graphrec.data.io.labels import check_for_hidden_labels, check_label_leak, label_events
from graphrec.data.io.loading import load
from graphrec.data.io.sources import Source
from graphrec.data.origin import Origin
from graphrec.data.roles import EVENTS, is_usual, kinds_by_column, match_features, plain
from graphrec.data.sessions import cut_into_sessions, k_core
from graphrec.errors import GraphrecError

logger = logging.getLogger("graphrec")

# Settings that decide what the events are, and not how a file is laid out.
EVENT_SETTINGS = (
    "rating_above",
    "types",
    "features",
    "item_features",
    "kinds",
    "session_gap",
    "k_core",
)


class NoRows(GraphrecError):
    """The source has no usable row."""


def read(source: Any, **options: Any) -> Interactions:
    """Read a log of events.

    Events are ordered by time. Where times are equal or absent, they keep the file's order.

    Args:
        source: a path, folder or glob, a list of those, or a pandas, polars or Arrow table.
        **options: the `read.*` settings. `format`, `sep`, `header`, `quoted`, `encoding` and
            `time_format` say how the file is written, and `columns` maps roles to columns.
            `rating_above` and `types` decide which rows are positives. `features`,
            `item_features` and `kinds` choose feature columns, and `padding` is the id that pads
            pre-joined histories. `session_gap` (in minutes) cuts histories into sessions, and
            `k_core` drops the users and items that have fewer rows than that.

    Returns:
        The log, with duplicates removed, and returns, clicks and re-ratings applied.

    Example:
        >>> log = graphrec.read("events.csv", columns={"user": "customer", "item": "sku"})
        >>> len(log), len(log.users), len(log.items)
    """
    settings = ReadSettings.parse(options)
    log = read_rows(source, settings)
    rows, name = cut_into_sessions(log.rows, settings.session_gap), log.origin.files[0]
    core = k_core(rows, settings.k_core) if settings.k_core else rows
    origin = replace(log.origin, rows_outside_core=len(rows) - len(core))
    log = replace(log, rows=core, origin=origin).resolved()
    with errors_prefixed_with(name):
        if not len(log.rows):
            raise GraphrecError("no events: every row was returned, or has a weight of 0")
        if not log.rows.filled("label").any():
            rule = origin.positive_when
            raise GraphrecError(f"no events: no row has a user and an item, where {rule}")
        check_label_leak(log.rows)
    for revision in log.origin.revisions():
        logger.warning(revision)
    return log


def as_log(source: Any, settings: ReadSettings) -> Interactions:
    """Read a source, or if it is a log already, check that it was read with these settings."""
    if not isinstance(source, Interactions):
        return read(source, **settings.model_dump())
    used = source.origin.settings
    for key, value in settings.model_dump(mode="json", exclude_defaults=True).items():
        if key == "columns":
            known = {**used.get(key, {}), **source.origin.columns}
            is_same = all(n in (known.get(r), used.get(key, {}).get(r)) for r, n in value.items())
        else:
            is_same = used.get(key) == value
        if not is_same:
            raise GraphrecError(f"this log was read without read.{key}={value}; pass it to `read`")
    return source


def read_rows(source: Any, settings: ReadSettings, times_are_dates: bool = False) -> Interactions:
    """Read the rows that have a user, an item and a label, without duplicates or false times.

    Unlike `read`, it applies no sessions, k-core, returns, clicks or re-ratings.
    """
    with database() as connection:
        sources = load(connection, source, settings, EVENTS)
        first = sources[0]
        name = first.name if len(sources) == 1 else str(source)
        if not connection.sql("FROM events LIMIT 1").fetchall():
            raise NoRows(f"{name}: no events: it has no rows")
        with errors_prefixed_with(name):
            _require_columns_for(settings, first)
            check_for_hidden_labels(first, settings)
            without_ids = _drop(connection, '"user" IS NULL OR item IS NULL')
            label, rule, weights = label_events(connection, first, settings)
            dropped = without_ids, _drop(connection, f"{label} IS NULL")
            if not connection.sql("FROM events LIMIT 1").fetchall():
                cause = f", where {rule}" if rule else " of a type that counts" * bool(weights)
                raise NoRows(f"no events: no row has a user and an item{cause}")
            amount, first = _amounts(connection, sources)
            if "history" in first.columns:
                split_histories(connection)
                padding = remove_padding(connection, settings.padding) or settings.padding
                settings = settings.model_copy(update={"padding": padding})
            origin = Origin(
                [each.name for each in sources],
                first.format,
                first.columns,
                first.unused,
                *dropped,
                rule,
                weights,
                _for_later_files(settings, first),
            )
            names = [*first.types]
            kinds = kinds_by_column(names, first.features, settings.kinds)
            of_items = match_features(names, first.columns, settings.item_features, EVENTS)
            rows, others, numbers = indexed(connection, origin, label, amount, first.features)
    if rows.time is not None:
        sizes = np.cumsum([each.size for each in sources])
        files = np.searchsorted(sizes, numbers, side="right") if len(sources) > 1 else None
        is_false = false_times(rows.time, times_are_dates)
        is_duplicate = duplicates(rows, others, files) & ~is_false
        counts = int(is_false.sum()), int(is_duplicate.sum())
        origin = replace(origin, rows_with_false_times=counts[0], duplicate_rows=counts[1])
        rows = rows.where(~(is_false | is_duplicate)) if any(counts) else rows
    for omission in origin.omissions():
        logger.warning(omission)
    return Interactions(rows, origin, Features(kinds=kinds, of_items=of_items))


def _require_columns_for(settings: ReadSettings, source: Source) -> None:
    if settings.time_format and "time" not in source.columns:
        raise GraphrecError("--time-format needs a time column; name it with --columns time=NAME")
    if settings.padding and "history" not in source.columns:
        raise GraphrecError("read.padding needs a history column")


def _amounts(
    connection: duckdb.DuckDBPyConnection, sources: list[Source]
) -> tuple[str | None, Source]:
    """Return SQL for each row's amount, or None if there is no amount, and the first source.

    If the quantity column holds returns and there is no weight column, it becomes the weight column
    of the source that is returned.
    """
    first, quantity = sources[0], next((each.quantity for each in sources if each.quantity), None)
    if quantity is None:
        return "weight" if "weight" in first.columns else None, first
    query = "SELECT avg(coalesce(quantity < 0, false)::INT) FROM events"
    ((returned,),) = connection.sql(query).fetchall()
    if "weight" in first.columns:
        negative = "-coalesce(nullif(nullif(abs(weight), 0), 'NaN'), 'inf')"
        return f"if(quantity < 0, {negative}, weight)", first
    if returned > 0.5 and "amount" in plain(quantity):  # as on a bank statement
        raise GraphrecError(
            f"most of {quantity!r} is negative; --columns weight={quantity} takes those rows for "
            "returns, and --columns weight= ignores the column"
        )
    # Without returns a quantity is not a weight, but is kept for a later partial return.
    if returned:
        first = replace(first, columns=first.columns | {"weight": quantity})
    return "quantity", first


def _for_later_files(settings: ReadSettings, first: Source) -> dict[str, Any]:
    """Return the settings to save, with the columns and date format inferred from this file.

    A later file, such as an update's, may have too few cells to infer them again.
    """
    inferred = {
        role: name
        for role, name in first.columns.items()
        if role in ("time", "type", "weight")
        and name not in first.partitions
        and not is_usual(name, role)
    }
    changes: dict[str, Any] = {"columns": inferred | settings.columns}
    if first.date_format and not first.date_format.startswith("%Y"):
        changes["time_format"] = first.date_format
    return settings.model_copy(update=changes).model_dump(mode="json", exclude_defaults=True)


def _drop(connection: duckdb.DuckDBPyConnection, condition: str) -> int:
    """Delete the rows of `events` that meet a SQL condition, and return their number."""
    return connection.execute(f"DELETE FROM events WHERE {condition}").fetchall()[0][0]
