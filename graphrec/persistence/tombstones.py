"""What a model remembers so that events are not counted twice, and removed ids stay out."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from graphrec.data.events import Events
from graphrec.data.interactions import Interactions
from graphrec.data.vocabulary import Vocabulary
from graphrec.files import checksum


@dataclass(frozen=True)
class Tombstones:
    """The ids that were removed from a model, and the logs without times that it has ingested.

    A removed id is "barred": its rows are dropped from later logs. `kind` is "users" or "items".

    Attributes:
        batches: digests of the ingested logs without times, and of their files.
        users: hashes of the removed users' ids. The ids themselves are not kept.
        items: hashes of the removed items' ids.
    """

    FILE: ClassVar[str] = "ledger.json"

    batches: list[str] = field(default_factory=list)
    users: list[int] = field(default_factory=list)
    items: list[int] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Tombstones":
        return cls(**json.loads((folder / cls.FILE).read_bytes()))

    def write(self, folder: Path) -> None:
        (folder / self.FILE).write_text(json.dumps(vars(self)) + "\n")

    @property
    def has_removals(self) -> bool:
        return bool(self.users or self.items)

    def with_ingested(self, log: Interactions) -> "Tombstones":
        """Return a copy that records `log` as ingested. A log with times needs no record."""
        if log.rows.time is not None:
            return self
        files = filter(Path.is_file, map(Path, log.origin.files))
        return replace(self, batches=sorted({*self.batches, _digest(log), *map(checksum, files)}))

    def holds(self, batch: Interactions) -> bool:
        """Return whether a log with the same content has been recorded as ingested."""
        return bool(self.batches) and _digest(batch) in self.batches

    def with_removed(self, kind: str, removed: pa.Array, restored: pa.Array) -> "Tombstones":
        """Return a copy with the `removed` ids barred and the `restored` ones allowed again."""
        gone, back = (Vocabulary(ids).hashes().tolist() for ids in (removed, restored))
        return replace(self, **{kind: sorted({*getattr(self, kind)} - {*back} | {*gone})})

    def shared_with(self, other: "Tombstones") -> "Tombstones":
        """Return tombstones with only the ids that both bar, and no batches."""
        return Tombstones([], [*{*self.users} & {*other.users}], [*{*self.items} & {*other.items}])

    def joined_with(self, other: "Tombstones") -> "Tombstones":
        """Return a copy that also bars the ids that `other` bars."""
        users, items = {*self.users, *other.users}, {*self.items, *other.items}
        return replace(self, users=sorted(users), items=sorted(items))

    def is_removed(self, kind: str, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Return a mask over `ids` of those that are barred."""
        barred = np.array(getattr(self, kind), np.uint64)
        if not len(barred):
            return np.zeros(len(ids), bool)
        return np.isin(Vocabulary(ids).hashes(), barred)

    def removed_rows(self, rows: Events) -> np.ndarray:
        """Return a mask over the rows whose user or item is barred."""
        of_users = np.repeat(self.is_removed("users", rows.users.ids), rows.sequences.lengths)
        return of_users | self.is_removed("items", rows.items.ids)[rows.sequences.values]

    def applied_to(self, log: Interactions) -> Interactions:
        """Return the log without the rows, ids, features and titles of barred users and items."""
        rows, features = log.rows, log.features
        if self.has_removals:
            kept = ~self.is_removed("items", rows.items.ids)
            rows = rows.filter_rows(~self.removed_rows(rows)).renumbered(*rows.items.subset(kept))
        for name, kind in (("users", "users"), ("items", "items"), ("titles", "items")):
            if (table := getattr(features, name)) is not None:
                is_removed = self.is_removed(kind, table["id"])
                features = replace(features, **{name: table.filter(~is_removed)})
        return Interactions(rows.compacted(), log.origin, features)


def _digest(log: Interactions) -> str:
    types = [] if log.rows.type is None else log.origin.type_weights
    return " ".join([log.logged_rows.fingerprint(), *types])
