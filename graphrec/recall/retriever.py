"""How every fitted model answers."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.recall.filters import ItemFilter

if TYPE_CHECKING:
    from graphrec.recall.index import ExactIndex

HISTORIES_PER_BATCH = 256
EXPLAINED_EVENTS = 50
_PREDICTIONS_PER_BATCH = 1024
_ROUNDING = 1e-5


class Scores(ABC):
    """A score for every item after each of a batch of histories, worked out only where asked."""

    @abstractmethod
    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        """The k best eligible items in each row, or all of them if there are fewer."""

    @abstractmethod
    def at(self, candidates: Ragged) -> np.ndarray:
        """The score of each row's candidates, which may be `UNKNOWN`."""

    def features(self, candidates: Ragged) -> list[np.ndarray]:
        """What a re-ranker should know of the candidates."""
        return [self.at(candidates)]

    def best_among(self, candidates: Ragged, k: int) -> CsrMatrix:
        return CsrMatrix(candidates, self.at(candidates)).best(k)


class Retriever(ABC):
    """Reads the latest `max_history` events of a history."""

    max_history: int
    vectors: np.ndarray | None = None  # of the items
    index: "ExactIndex | None" = None  # of those, if they have unit length
    edges: CsrMatrix | None = None  # from each item to those that it speaks for
    gives_logits = False
    threads: int | None = 1  # how many batches may run side by side; None for one on each core

    @abstractmethod
    def scores(self, query: Query) -> Scores:
        """The scores after each request. Its history may be longer than `max_history`, or empty."""

    def predict(self, examples: Examples) -> np.ndarray:
        """The score of every candidate, in bounded memory."""
        scores = np.empty(examples.candidates.shape, np.float32)
        for first in range(0, len(examples), _PREDICTIONS_PER_BATCH):
            rows = slice(first, first + _PREDICTIONS_PER_BATCH)
            batch = examples[rows]
            found = self.scores(batch.query(self.max_history))
            scores[rows] = found.at(Ragged.from_matrix(batch.candidates)).reshape(
                batch.candidates.shape
            )
        return scores

    def user_vectors(self, query: Query) -> np.ndarray:
        """For a model with `vectors` and no user tower: the mean of the latest items'."""
        assert self.vectors is not None
        latest = query.histories.latest(self.max_history)
        sums = np.zeros((len(latest), self.vectors.shape[1]), np.float32)
        np.add.at(sums, latest.owners(), self.vectors[latest.values])
        return sums / latest.lengths.clip(1)[:, None].astype(np.float32)

    @property
    def core(self) -> "Retriever":
        """The part that `vectors` belong to."""
        return self

    def are_fillers(self, scores: np.ndarray) -> np.ndarray:
        """Marks the results whose scores say that they are there only for being popular."""
        return np.zeros(len(scores), bool)

    def influences(self, one: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One history's latest items, and [those, items]: how far a score falls without each."""
        one = one.latest(self.max_history)
        sources = np.unique(one.histories.values[-EXPLAINED_EVENTS:])
        copies = one.rows(np.zeros(1 + len(sources), int))
        left_out = np.r_[UNKNOWN, sources][copies.histories.owners()]
        variants = copies.where(copies.histories.values != left_out)
        scores = self.predict(Examples.after(variants, np.tile(items, (len(variants), 1))))
        falls = scores[0] - scores[1:]
        return sources, falls * (np.abs(falls) > _ROUNDING)
