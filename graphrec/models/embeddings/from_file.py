"""The recipe for a file of vectors."""

import logging
from pathlib import Path
from typing import ClassVar

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.io.vectors import Vectors, events_seen_by, read_vectors
from graphrec.data.vocabulary import UNKNOWN, Vocabulary
from graphrec.errors import GraphrecError
from graphrec.models.recipes import Pretrained, TrainingData

logger = logging.getLogger("graphrec")


class FromFile(Pretrained):
    """Pretrained vectors from the user's own file, which also sets their width."""

    path: ClassVar[Path]

    @classmethod
    def at(cls, name: str) -> type["FromFile"]:
        """Return a recipe class that reads the file at the path `name`."""

        class FromThisFile(FromFile):
            path = Path(name).expanduser()

        return FromThisFile

    def reads_graph(self) -> bool:
        return False

    def files(self) -> list[Path]:
        return [self.path]

    def check(self, log: Interactions) -> None:
        self._matched(log.items)

    def leaks_held_out(self, log: Interactions, train: Interactions) -> bool:
        seen = events_seen_by(self.path)
        return seen is not None and seen.include_held_out(log, train)

    def _matched(self, items: Vocabulary) -> tuple[Vectors, np.ndarray]:
        """Read the file, and return its vectors and each item's row in them, or `UNKNOWN`."""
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
