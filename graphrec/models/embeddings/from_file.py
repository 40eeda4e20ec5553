"""The recipe for a file of vectors."""

import logging
from pathlib import Path
from typing import ClassVar

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.io.vectors import Vectors, events_seen_by, read_vectors
from graphrec.data.vocabulary import UNKNOWN, Vocabulary
from graphrec.errors import GraphrecError
from graphrec.models.recipes import (
    Pretrained,
    TrainingData,
)

logger = logging.getLogger("graphrec")


class FromFile(Pretrained):
    """The user's own vectors. Their width is the file's."""

    path: ClassVar[Path]

    @classmethod
    def at(cls, name: str) -> type["FromFile"]:
        class FromThisFile(FromFile):
            path = Path(name).expanduser()

        return FromThisFile

    def reads_graph(self) -> bool:
        return False

    def files(self) -> list[Path]:
        return [self.path]

    def check(self, log: Interactions) -> None:
        self._matched(log.items)

    def has_seen(self, log: Interactions, train: Interactions) -> bool:
        seen = events_seen_by(self.path)
        return seen is not None and seen.include_held_out(log, train)

    def _matched(self, items: Vocabulary) -> tuple[Vectors, np.ndarray]:
        if not self.path.is_file():
            raise GraphrecError(f"{self.path}: no such file of vectors")
        given = read_vectors(self.path)
        if ((rows := given.ids.encode(items.ids)) == UNKNOWN).all():
            theirs, ours = given.ids.ids[0].as_py(), items.ids[0].as_py()
            raise GraphrecError(f"{self.path}: its ids ({theirs!r}) match no item ({ours!r})")
        return given, rows

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        given, rows = self._matched(data.log.items)
        missing = rows == UNKNOWN
        if missing.any():
            logger.warning(f"{self.path} lacks {missing.sum():,} items; they start at the mean")
        return np.where(missing[:, None], np.float32("nan"), given.values[rows])
