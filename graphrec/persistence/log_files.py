"""Saving and loading a log: its rows, its features, and how the features were fitted."""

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

_LOGGED = "logged-"  # the prefix of the files that hold `Interactions.logged`


def write_log(log: Interactions, folder: Path) -> None:
    features, fitted, context = log.features, log.fitted, log.context_features
    tables = _write_row_arrays(log.rows, folder, "")
    tables |= {} if log.logged is None else _write_row_arrays(log.logged, folder, _LOGGED)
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
    described = fitted and {
        "new_items": fitted.new_items,
        "item_columns": fitted.item_columns,
        "item_fields": fitted.item_fields.to_lists(),
        "profile_fields": context and context.fields.to_lists(),
    }
    meta = {
        "tables": list(tables),
        "files": sorted(set(filter(None, map(path_digest, sources)))),
        "columns": log.origin.columns,
        "type_weights": log.origin.type_weights,
        "kinds": features.kinds,
        "of_items": features.of_items,
        "described": described,
    }
    (folder / "log.json").write_text(json.dumps(meta) + "\n")


def read_log(folder: Path, settings: dict[str, Any], mapped: bool) -> Interactions:
    """Load what `write_log` saved. `settings` are the read settings of the original log."""
    meta = json.loads((folder / "log.json").read_bytes())
    tables = {n: parquet.ParquetFile(folder / f"{n}.parquet").read() for n in meta["tables"]}
    fitted = meta["described"] and _fitted_features(meta["described"], tables.get("profiles"))
    lookups = (tables.get("item-features"), tables.get("user-features"), tables.get("more-titles"))
    origin = Origin(
        meta.get("files", []),
        columns=meta["columns"],
        type_weights=meta["type_weights"],
        settings=settings,
    )

    def rows_under(prefix: str) -> Events:
        arrays = read_arrays(folder / f"{prefix}histories.safetensors", mapped)
        sequences, histories = Ragged(arrays.pop("values"), arrays.pop("offsets")), None
        if "joined" in arrays:
            histories = Ragged(arrays.pop("joined"), arrays.pop("joined_offsets"))
        users, items = (Vocabulary(tables[prefix + kind]["id"]) for kind in ("users", "items"))
        columns = tables.get(f"{prefix}columns")
        events = Events(users, items, sequences, histories=histories, columns=columns)
        return events.with_arrays(arrays)

    logged = rows_under(_LOGGED) if f"{_LOGGED}users" in tables else None
    features = Features(*lookups, meta["kinds"], meta["of_items"])
    return Interactions(rows_under(""), origin, features, logged, fitted)


def _write_row_arrays(rows: Events, folder: Path, prefix: str) -> dict[str, pa.Table | None]:
    """Write the rows' numeric arrays, and return their tables by name for the caller to write."""
    arrays = {"values": rows.sequences.values, "offsets": rows.sequences.offsets, **rows.arrays}
    if rows.histories is not None:
        arrays |= {"joined": rows.histories.values, "joined_offsets": rows.histories.offsets}
    write_arrays(arrays, folder / f"{prefix}histories.safetensors")
    return {
        f"{prefix}users": pa.table({"id": rows.users.ids}),
        f"{prefix}items": pa.table({"id": rows.items.ids}),
        f"{prefix}columns": rows.columns,
    }


def _fitted_features(meta: dict[str, Any], context_table: pa.Table | None) -> FittedFeatures:
    """Rebuild the fitted features, without the items' tokens, which only training reads."""
    # A model without features needs no scipy.sparse.
    from graphrec.data.features.context import ContextFeatures
    from graphrec.data.features.fields import Fields

    context = None
    if context_table is not None:
        context = ContextFeatures(Fields.from_lists(meta["profile_fields"]), context_table)
    fields = Fields.from_lists(meta["item_fields"])
    return FittedFeatures(meta["new_items"], meta["item_columns"], fields, None, context)
