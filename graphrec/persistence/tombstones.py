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
    """`batches` are digests of the untimed logs and files that it holds. Ids are kept as hashes."""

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
    def bars_any(self) -> bool:
        return bool(self.users or self.items)

    def noting(self, log: Interactions) -> "Tombstones":
        if log.rows.time is not None:
            return self
        files = filter(Path.is_file, map(Path, log.origin.files))
        return replace(self, batches=sorted({*self.batches, _digest(log), *map(checksum, files)}))

    def holds(self, batch: Interactions) -> bool:
        return bool(self.batches) and _digest(batch) in self.batches

    def barring(self, kind: str, removed: pa.Array, restored: pa.Array) -> "Tombstones":
        gone, back = (Vocabulary(ids).hashes().tolist() for ids in (removed, restored))
        return replace(self, **{kind: sorted({*getattr(self, kind)} - {*back} | {*gone})})

    def shared_with(self, other: "Tombstones") -> "Tombstones":
        """The ids that both bar."""
        return Tombstones([], [*{*self.users} & {*other.users}], [*{*self.items} & {*other.items}])

    def joined_with(self, other: "Tombstones") -> "Tombstones":
        """Also barring the ids that the other bars."""
        users, items = {*self.users, *other.users}, {*self.items, *other.items}
        return replace(self, users=sorted(users), items=sorted(items))

    def bars(self, kind: str, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        barred = np.array(getattr(self, kind), np.uint64)
        return (
            np.isin(Vocabulary(ids).hashes(), barred) if len(barred) else np.zeros(len(ids), bool)
        )

    def bars_rows(self, rows: Events) -> np.ndarray:
        of_users = np.repeat(self.bars("users", rows.users.ids), rows.sequences.lengths)
        return of_users | self.bars("items", rows.items.ids)[rows.sequences.values]

    def applied_to(self, log: Interactions) -> Interactions:
        """The log's rows and features, without a trace of the barred users and items."""
        rows, features = log.rows, log.features
        if self.bars_any:
            kept = ~self.bars("items", rows.items.ids)
            rows = rows.keeping(~self.bars_rows(rows)).renumbered(*rows.items.subset(kept))
        for name, kind in (("users", "users"), ("items", "items"), ("titles", "items")):
            if (table := getattr(features, name)) is not None:
                features = replace(features, **{name: table.filter(~self.bars(kind, table["id"]))})
        return Interactions(rows.compacted(), log.origin, features)


def _digest(log: Interactions) -> str:
    types = [] if log.rows.type is None else log.origin.type_weights
    return " ".join([log.logged_rows.fingerprint(), *types])
