"""A whole log as files: its rows, its features, and how those were fitted."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from graphrec.data.events import Events
from graphrec.data.interactions import Features, FittedFeatures, Interactions
from graphrec.data.origin import Origin
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.files import path_digest, read_arrays, write_arrays

_LOGGED = "logged-"  # before the files of the rows as they were logged


def write_log(log: Interactions, folder: Path) -> None:
    features, about, context = log.features, log.fitted, log.context_features
    tables = _written_rows(log.rows, folder, "")
    tables |= {} if log.logged is None else _written_rows(log.logged, folder, _LOGGED)
    tables |= {
        "item-features": features.items,
        "user-features": features.users,
        "more-titles": features.titles
        and features.titles.filter(log.items.encode(features.titles["id"]) < 0),
        "profiles": context and context.table,
    }
    tables = {name: table for name, table in tables.items() if table is not None}
    for name, table in tables.items():
        parquet.write_table(table, folder / f"{name}.parquet")
    sources = [*log.origin.files, *features.files]
    facts = {
        "tables": list(tables),
        "files": sorted(set(filter(None, map(path_digest, sources)))),
        "columns": log.origin.columns,
        "type_weights": log.origin.type_weights,
        "kinds": features.kinds,
        "of_items": features.of_items,
        "described": about and _facts_of(about),
    }
    (folder / "log.json").write_text(json.dumps(facts) + "\n")


def read_log(folder: Path, settings: dict[str, Any], mapped: bool) -> Interactions:
    """`settings` are those that the log was read with."""
    facts = json.loads((folder / "log.json").read_bytes())
    tables = {
        name: parquet.ParquetFile(folder / f"{name}.parquet").read() for name in facts["tables"]
    }
    about = facts["described"] and _fitted_features(facts["described"], tables.get("profiles"))
    lookups = (tables.get("item-features"), tables.get("user-features"), tables.get("more-titles"))
    origin = Origin(
        facts.get("files", []),
        columns=facts["columns"],
        type_weights=facts["type_weights"],
        settings=settings,
    )

    def rows_under(prefix: str) -> Events:
        arrays = read_arrays(folder / f"{prefix}histories.safetensors", mapped)
        sequences, histories = Ragged(arrays.pop("values"), arrays.pop("offsets")), None
        if "joined" in arrays:
            histories = Ragged(arrays.pop("joined"), arrays.pop("joined_offsets"))
        users, items = (Vocabulary(tables[prefix + kind]["id"]) for kind in ("users", "items"))
        columns = tables.get(f"{prefix}columns")
        return Events(users, items, sequences, histories=histories, columns=columns).with_arrays(
            arrays
        )

    logged = rows_under(_LOGGED) if f"{_LOGGED}users" in tables else None
    features = Features(*lookups, facts["kinds"], facts["of_items"])
    return Interactions(rows_under(""), origin, features, logged, about)


def _written_rows(rows: Events, folder: Path, prefix: str) -> dict[str, pa.Table | None]:
    """Write their numbers, and return the tables that are still to write."""
    arrays = {"values": rows.sequences.values, "offsets": rows.sequences.offsets, **rows.arrays}
    if rows.histories is not None:
        arrays |= {"joined": rows.histories.values, "joined_offsets": rows.histories.offsets}
    write_arrays(arrays, folder / f"{prefix}histories.safetensors")
    return {
        f"{prefix}users": pa.table({"id": rows.users.ids}),
        f"{prefix}items": pa.table({"id": rows.items.ids}),
        f"{prefix}columns": rows.columns,
    }


def _facts_of(about: FittedFeatures) -> dict[str, Any]:
    return {
        "new_items": about.new_items,
        "item_columns": about.item_columns,
        "item_fields": about.item_fields.to_lists(),
        "profile_fields": about.context and about.context.fields.to_lists(),
    }


def _fitted_features(facts: dict[str, Any], profiles: pa.Table | None) -> FittedFeatures:
    """Without the items' tokens, which only training reads."""
    from graphrec.data.features.context import ContextFeatures
    from graphrec.data.features.fields import (
        Fields,  # a model without features needs no scipy.sparse
    )

    people = (
        None
        if profiles is None
        else ContextFeatures(Fields.from_lists(facts["profile_fields"]), profiles)
    )
    fields = Fields.from_lists(facts["item_fields"])
    return FittedFeatures(facts["new_items"], facts["item_columns"], fields, None, people)
