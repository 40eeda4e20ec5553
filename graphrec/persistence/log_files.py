"""A whole log as files: its rows, its features, and how those were fitted."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from graphrec.data.impressions import Impressions
from graphrec.data.interactions import Features, FittedFeatures, Interactions, Origin
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import Vocabulary
from graphrec.files import path_digest, read_arrays, write_arrays

_LOGGED = "logged-"  # before the files of the rows as they were logged


def write_log(log: Interactions, folder: Path) -> None:
    features, about, logged = log.features, log.described, log.rows.logged
    tables = _written_rows(replace(log.rows, items=log.items), folder, "")
    tables |= {} if logged is None else _written_rows(logged, folder, _LOGGED)
    tables |= {
        "item-features": features.items,
        "user-features": features.users,
        "more-titles": features.titles
        and features.titles.filter(log.items.encode(features.titles["id"]) < 0),
        "profiles": log.profiles and log.profiles.table,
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
    about = facts["described"] and _described(facts["described"], tables.get("profiles"))
    lookups = (tables.get("item-features"), tables.get("user-features"), tables.get("more-titles"))
    origin = Origin(
        facts.get("files", []),
        columns=facts["columns"],
        type_weights=facts["type_weights"],
        settings=settings,
    )

    def rows_under(prefix: str) -> Interactions:
        arrays = read_arrays(folder / f"{prefix}histories.safetensors", mapped)
        sequences, histories = Ragged(arrays.pop("values"), arrays.pop("offsets")), None
        if "joined" in arrays:
            histories = Ragged(arrays.pop("joined"), arrays.pop("joined_offsets"))
        rows = Interactions(
            Vocabulary(tables[f"{prefix}users"]["id"]),
            Vocabulary(tables[f"{prefix}items"]["id"]),
            sequences,
            dict(sorted(arrays.items())),
            origin,
            tables.get(f"{prefix}columns"),
            Features(*lookups, facts["kinds"], facts["of_items"]),
        )
        is_labelled = arrays.keys() & {"label", "history"}
        return Impressions(**vars(rows), histories=histories) if is_labelled else rows

    rows = rows_under("")
    with_rows = Vocabulary(rows.items.ids[: len(rows.items) - (about.new_items if about else 0)])
    logged = rows_under(_LOGGED) if f"{_LOGGED}users" in tables else None
    log = replace(rows, items=with_rows, logged=logged).positives()
    return replace(log, items=rows.items, described=about)


def _written_rows(rows: Interactions, folder: Path, prefix: str) -> dict[str, pa.Table | None]:
    """Write their numbers, and return the tables that are still to write."""
    arrays = {"values": rows.sequences.values, "offsets": rows.sequences.offsets, **rows.fields}
    if isinstance(rows, Impressions) and rows.histories is not None:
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
        "profile_fields": about.profiles and about.profiles.fields.to_lists(),
    }


def _described(facts: dict[str, Any], profiles: pa.Table | None) -> FittedFeatures:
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
