"""Files that describe items and users."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.config import Config, LookupSettings
from graphrec.data.columns import ITEMS, USERS, Schema
from graphrec.data.interactions import Features, Interactions
from graphrec.data.lookups import read_lookup
from graphrec.data.reading import as_log
from graphrec.data.vocabulary import UNKNOWN, Vocabulary, picked
from graphrec.errors import GraphrecError

logger = logging.getLogger("graphrec")


def with_features(
    source: Any, config: Config, items: Any = None, users: Any = None
) -> Interactions:
    """The log, with the columns of these files or tables as features."""
    log = as_log(source, config.read)
    if users is not None and log.origin.settings.get("session_gap"):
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
            logger.warning(f"the {name} have no column besides their ids")
        features = replace(
            features,
            titles=features.titles if titles is None else titles,
            kinds=features.kinds | {f"{name}.{column}": kind for column, kind in kinds.items()},
        )
        if table.num_columns > 1:
            features = replace(features, **{name: table})
    if features is log.features:
        return log
    rows = log.impressions and replace(log.impressions, features=features)
    return replace(log, features=features, impressions=rows)


def amended(
    features: Features, titles: pa.Table | None, config: Config, items: Any, users: Any
) -> Features:
    """With the rows of these files or tables, which take the place of any with the same id."""
    for name, given, schema in (("items", items, ITEMS), ("users", users, USERS)):
        if given is None:
            continue
        table, named, _ = read_lookup(given, schema, getattr(config, name))
        titles = titles if named is None else _overlaid(titles, named)
        if (held := getattr(features, name)) is None:
            if table.num_columns > 1 + (named is not None):
                logger.warning(f"the model has no features of {name}; only training adds them")
            continue
        if absent := [each for each in held.column_names if each not in table.column_names]:
            raise GraphrecError(
                f"the {name} lack the model's feature {absent[0].partition('.')[2]!r}"
            )
        features = replace(features, **{name: _overlaid(held, table.select(held.column_names))})
    return replace(features, titles=titles)


def _overlaid(held: pa.Table | None, given: pa.Table) -> pa.Table:
    if held is None:
        return given
    others = held.filter(Vocabulary(given["id"]).encode(held["id"]) == UNKNOWN)
    return pa.concat_tables([others, given]).sort_by("id")


def read_titles(source: Any, settings: LookupSettings, items: Vocabulary) -> pa.Array | None:
    """Each item's title or null. None without such a column."""
    titles = _read(source, "items", ITEMS, settings.model_copy(update={"features": ()}), items)[1]
    if titles is None:
        logger.warning("the items have no title column; --set items.columns.title=NAME names one")
    return titles_of(titles, items)


def titles_of(titles: pa.Table | None, items: Vocabulary) -> pa.Array | None:
    if titles is None:
        return None
    return picked(titles["title"], Vocabulary(titles["id"]).encode(items.ids)).combine_chunks()


def _read(
    source: Any, name: str, schema: Schema, settings: LookupSettings, known: Vocabulary
) -> tuple[pa.Table, pa.Table | None, dict[str, Any]]:
    try:
        table, titles, kinds = read_lookup(source, schema, settings)
    except GraphrecError as error:
        if "--format" in (said := str(error)):
            raise GraphrecError(
                said.partition("; or")[0].replace("--format ", f"--set {name}.format=")
            ) from None
        advice = f"For this file, give such options as --set {name}.sep=:: or "
        advice += f"--set {name}.columns.{schema.ids[0]}=0."
        raise GraphrecError(f"{error}. {advice}" if "--" in str(error) else error) from None
    if not len(table):
        raise GraphrecError(f"the file of {name} has no rows")
    found = Vocabulary(table["id"]).encode(known.ids) != UNKNOWN
    if not found.any():
        theirs, ours = table["id"][0].as_py(), known.ids[0].as_py()
        raise GraphrecError(
            f"the {name}' ids ({theirs!r}) match no {name[:-1]} of the log ({ours!r})"
        )
    if table.num_columns > 1 and not found.all():
        logger.warning(f"{np.sum(~found):,} of the log's {len(found):,} {name} have no features")
    return table, titles, kinds
