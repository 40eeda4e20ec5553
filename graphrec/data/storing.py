"""A whole log as files: its rows, its features, and how those were fitted."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from graphrec.data.impressions import Impressions
from graphrec.data.interactions import Described, Features, Interactions, Origin
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.files import read_arrays, write_arrays


def write_log(log: Interactions, folder: Path) -> None:
    rows, features, about = log.rows, log.features, log.described
    arrays = {"values": rows.sequences.values, "offsets": rows.sequences.offsets, **rows.fields}
    if isinstance(rows, Impressions) and rows.histories is not None:
        arrays |= {"joined": rows.histories.values, "joined_offsets": rows.histories.offsets}
    write_arrays(arrays, folder / "histories.safetensors")
    tables = {
        "users": pa.table({"id": log.users.ids}),
        "items": pa.table({"id": log.items.ids}),
        "columns": rows.columns,
        "item-features": features.items,
        "user-features": features.users,
        "more-titles": features.titles
        and features.titles.filter(log.items.encode(features.titles["id"]) < 0),
        "profiles": log.profiles and log.profiles.table,
    }
    tables = {name: table for name, table in tables.items() if table is not None}
    for name, table in tables.items():
        parquet.write_table(table, folder / f"{name}.parquet")
    facts = {
        "tables": list(tables),
        "columns": log.origin.columns,
        "type_weights": log.origin.type_weights,
        "kinds": features.kinds,
        "of_items": features.of_items,
        "described": about and _facts_of(about),
    }
    (folder / "log.json").write_text(json.dumps(facts) + "\n")


def read_log(folder: Path, mapped: bool) -> Interactions:
    facts = json.loads((folder / "log.json").read_bytes())
    arrays = read_arrays(folder / "histories.safetensors", mapped)
    tables = {
        name: parquet.ParquetFile(folder / f"{name}.parquet").read() for name in facts["tables"]
    }
    users, items = Vocabulary(tables["users"]["id"]), Vocabulary(tables["items"]["id"])
    about = facts["described"] and _described(facts["described"], tables.get("profiles"))
    sequences, histories = Ragged(arrays.pop("values"), arrays.pop("offsets")), None
    if "joined" in arrays:
        histories = Ragged(arrays.pop("joined"), arrays.pop("joined_offsets"))
    lookups = (tables.get("item-features"), tables.get("user-features"), tables.get("more-titles"))
    rows = Interactions(
        users,
        Vocabulary(items.ids[: len(items) - (about.new_items if about else 0)]),
        sequences,
        dict(sorted(arrays.items())),
        Origin(columns=facts["columns"], type_weights=facts["type_weights"]),
        tables.get("columns"),
        Features(*lookups, facts["kinds"], facts["of_items"]),
    )
    if arrays.keys() & {"label", "history"}:
        rows = Impressions(**vars(rows), histories=histories)
    return replace(rows.positives(), items=items, described=about)


def _facts_of(about: Described) -> dict[str, Any]:
    return {
        "new_items": about.new_items,
        "item_columns": about.item_columns,
        "item_fields": about.item_fields.to_lists(),
        "profile_fields": about.profiles and about.profiles.fields.to_lists(),
    }


def _described(facts: dict[str, Any], profiles: pa.Table | None) -> Described:
    """Without the items' tokens, which only training reads."""
    from graphrec.data.fields import Fields  # a model without features needs no scipy.sparse
    from graphrec.data.profiles import Profiles

    people = (
        None if profiles is None else Profiles(Fields.from_lists(facts["profile_fields"]), profiles)
    )
    fields = Fields.from_lists(facts["item_fields"])
    return Described(facts["new_items"], facts["item_columns"], fields, None, people)
