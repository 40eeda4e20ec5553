"""Reading the files of item and user features, and attaching them to a log."""

import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.config import Config, LookupSettings
from graphrec.data.interactions import Features, Interactions
from graphrec.data.io.columns.leaks import columns_that_track_events
from graphrec.data.io.lookups import read_lookup
from graphrec.data.io.paths import paths_in
from graphrec.data.io.reading import as_log
from graphrec.data.roles import ITEMS, USERS, Schema, listing
from graphrec.data.vocabulary import UNKNOWN, Vocabulary, picked
from graphrec.errors import GraphrecError

logger = logging.getLogger("graphrec")


def with_features(
    source: Any, config: Config, items: Any = None, users: Any = None
) -> Interactions:
    """Read a log, and attach the columns of the `items` and `users` files or tables as features."""
    log = as_log(source, config.read)
    if users is not None and log.origin.session_gap:
        raise GraphrecError("sessions have no --users; name columns of the log with --features")
    features = log.features
    for name, given, schema, known in (
        ("items", items, ITEMS, log.items),
        ("users", users, USERS, log.users),
    ):
        if given is None:
            continue
        settings = getattr(config, name)
        table, titles, kinds = _read(given, name, schema, settings, known)
        if table.num_columns == 1 and titles is None:
            raise GraphrecError(f"the {name} have no column to use besides their ids")
        table = _without_leaks(table, log, name) if settings.features is None else table
        features = replace(
            features,
            files=features.files + _files_of(given),
            titles=features.titles if titles is None else titles,
            kinds=features.kinds | {f"{name}.{column}": kind for column, kind in kinds.items()},
        )
        if table.num_columns > 1:
            features = replace(features, **{name: table})
    return log if features is log.features else replace(log, features=features)


def updated_features(features: Features, config: Config, items: Any, users: Any) -> Features:
    """Add the rows of the `items` and `users` files or tables, replacing any with the same id."""
    titles = features.titles
    for name, given, schema in (("items", items, ITEMS), ("users", users, USERS)):
        if given is None:
            continue
        table, named, _ = _read_lookup(given, name, schema, getattr(config, name))
        features = replace(features, files=features.files + _files_of(given))
        titles = titles if named is None else _overlaid(titles, named)
        if (held := getattr(features, name)) is None:
            if named is None:
                raise GraphrecError(f"the model has no features of {name}; only training adds them")
            if table.num_columns > 2:
                logger.warning(f"the model has no features of {name}; only training adds them")
            continue
        if absent := [each for each in held.column_names if each not in table.column_names]:
            feature = absent[0].partition(".")[2]
            raise GraphrecError(f"the {name} lack the model's feature {feature!r}")
        features = replace(features, **{name: _overlaid(held, table.select(held.column_names))})
    return replace(features, titles=titles)


def _overlaid(held: pa.Table | None, given: pa.Table) -> pa.Table:
    """Combine two tables, sorted by id. For an id that is in both, the `given` row wins."""
    if held is None:
        return given
    others = held.filter(Vocabulary(given["id"]).encode(held["id"]) == UNKNOWN)
    return pa.concat_tables([others, given]).sort_by("id")


def read_titles(source: Any, settings: LookupSettings, items: Vocabulary) -> pa.Array | None:
    """Read [items] titles, with null for an item that has none. Raises if there are no titles."""
    titles = _read(source, "items", ITEMS, settings.model_copy(update={"features": ()}), items)[1]
    if titles is None:
        raise GraphrecError(
            "the items have no title column; --set items.columns.title=NAME names one"
        )
    return titles_of(titles, items)


def titles_of(titles: pa.Table | None, items: Vocabulary) -> pa.Array | None:
    """Look up [items] titles in a table of `id` and `title`, with null for an item it lacks."""
    if titles is None:
        return None
    return picked(titles["title"], Vocabulary(titles["id"]).encode(items.ids)).combine_chunks()


def _read(
    source: Any, name: str, schema: Schema, settings: LookupSettings, known: Vocabulary
) -> tuple[pa.Table, pa.Table | None, dict[str, Any]]:
    """Read a file's features, titles and kinds, and check that its ids match some of `known`."""
    table, titles, kinds = _read_lookup(source, name, schema, settings)
    if not len(table):
        raise GraphrecError(f"the file of {name} has no rows")
    found = Vocabulary(table["id"]).encode(known.ids) != UNKNOWN
    if not found.any():
        file_id, log_id = table["id"][0].as_py(), known.ids[0].as_py()
        raise GraphrecError(
            f"the {name}' ids ({file_id!r}) match no {name[:-1]} of the log ({log_id!r})"
        )
    if table.num_columns > 1 and not found.all():
        logger.warning(f"{np.sum(~found):,} of the log's {len(found):,} {name} have no features")
    return table, titles, kinds


def _read_lookup(
    source: Any, name: str, schema: Schema, settings: LookupSettings
) -> tuple[pa.Table, pa.Table | None, dict[str, Any]]:
    """Call `read_lookup`, rewriting the flags in its errors as `items.*` or `users.*` settings.

    The flags that those errors suggest, such as `--sep`, apply only to the log.
    """
    try:
        return read_lookup(source, schema, settings)
    except GraphrecError as error:
        text = str(error).replace("--no-header", "--header false")
        text = re.sub(r"\bread\.(?=quoted|sep|header|encoding|format)", f"{name}.", text)
        text = re.sub(r"--header(?! false)", "--header true", text)
        text = re.sub(r"--columns (?=\w+=)", f"--set {name}.columns.", text)
        text = re.sub(r"--(sep|header|encoding|format) (?!reads|and)", rf"--set {name}.\1=", text)
        raise GraphrecError(re.sub(r"--(sep|columns)\b", rf"--set {name}.\1=…", text)) from None


def _without_leaks(table: pa.Table, log: Interactions, name: str) -> pa.Table:
    """Drop, with a warning, the columns that seem to be computed from the log's events."""
    if leaking := columns_that_track_events(table, log, name):
        names = [each.partition(".")[2] for each in leaking]
        logger.warning(
            f"left out, since they follow the {name}' events in the log: {listing(names)}; "
            f"--set {name}.features=... names the columns to use"
        )
    return table.drop_columns(leaking)


def _files_of(source: Any) -> list[str]:
    return list(map(str, paths_in(source) or ()))
