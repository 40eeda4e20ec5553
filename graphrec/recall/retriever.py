"""The interfaces through which every fitted model scores items."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.limits import MAX_HISTORY
from graphrec.recall.filters import ItemFilter

if TYPE_CHECKING:
    from graphrec.recall.index import ExactIndex

HISTORIES_PER_BATCH = 256
EXPLAINED_EVENTS = 50
_PREDICTIONS_PER_BATCH = 1024
_ROUNDING = 1e-5


class Scores(ABC):
    """The scores of all items for a batch of B requests, computed only where they are asked for.

    A subclass implements `best` and `at`. `graphrec.recall.popularity.Popular` is a short one.
    """

    @abstractmethod
    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        """Return each row's k best eligible items, best first, or all if there are fewer."""

    @abstractmethod
    def at(self, candidates: Ragged) -> np.ndarray:
        """Score B lists of candidates, which may be `UNKNOWN`, in the order of their `values`."""

    def features(self, candidates: Ragged) -> list[np.ndarray]:
        """Return a re-ranker's input features, each aligned with `candidates.values`."""
        return [self.at(candidates)]

    def best_among(self, candidates: Ragged, k: int) -> CsrMatrix:
        """Score B lists of candidates, and return the k best of each."""
        return CsrMatrix(candidates, self.at(candidates)).best(k)


class Retriever(ABC):
    """A fitted model that scores items for requests. A subclass implements `scores`.

    Attributes:
        max_history: how many of a history's latest events it reads.
        gives_logits: whether its scores are log odds, which are reported as probabilities.

    Example:
        >>> scores = retriever.scores(query)
        >>> top = scores.best(10, ItemFilter.after(query.histories, include_seen=False))
        >>> first_results = top.items[0]
    """

    max_history: int = MAX_HISTORY
    vectors: np.ndarray | None = None  # [items, dim], if the model has item vectors
    index: "ExactIndex | None" = None  # over `vectors`, if they have unit length
    edges: CsrMatrix | None = None  # from each item to those that it recommends
    gives_logits = False
    threads: int | None = 1  # how many batches may run side by side; None for one on each core

    @abstractmethod
    def scores(self, query: Query) -> Scores:
        """Return the `Scores` of B requests. A history may be empty, or exceed `max_history`."""

    def predict(self, examples: Examples) -> np.ndarray:
        """Return the [N, C] scores of the examples' candidates, in bounded memory."""
        scores = np.empty(examples.candidates.shape, np.float32)
        for first in range(0, len(examples), _PREDICTIONS_PER_BATCH):
            rows = slice(first, first + _PREDICTIONS_PER_BATCH)
            batch = examples[rows]
            found = self.scores(batch.query(self.max_history))
            candidates = Ragged.from_matrix(batch.candidates)
            scores[rows] = found.at(candidates).reshape(batch.candidates.shape)
        return scores

    def user_vectors(self, query: Query) -> np.ndarray:
        """Return [B, dim] user vectors: by default, the mean of the latest items' `vectors`."""
        assert self.vectors is not None
        latest = query.histories.latest(self.max_history)
        sums = np.zeros((len(latest), self.vectors.shape[1]), np.float32)
        np.add.at(sums, latest.owners(), self.vectors[latest.values])
        return sums / latest.lengths.clip(1)[:, None].astype(np.float32)

    @property
    def core(self) -> "Retriever":
        """The retriever that `vectors` belong to: this one, or one of a pipeline's parts."""
        return self

    def are_fallbacks(self, scores: np.ndarray) -> np.ndarray:
        """Mark the scores of results that come from the popularity fallback, not the history."""
        return np.zeros(len(scores), bool)

    def influences(self, one: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Explain the scores of `items` for a query of one request.

        Returns:
            The [S] distinct latest items of its history, and an [S, len(items)] matrix of how far
            each score drops when that history item is left out.
        """
        one = one.latest(self.max_history)
        sources = np.unique(one.histories.values[-EXPLAINED_EVENTS:])
        copies = one.rows(np.zeros(1 + len(sources), int))
        left_out = np.r_[UNKNOWN, sources][copies.histories.owners()]
        variants = copies.where(copies.histories.values != left_out)
        scores = self.predict(Examples.after(variants, np.tile(items, (len(variants), 1))))
        drops = scores[0] - scores[1:]
        return sources, drops * (np.abs(drops) > _ROUNDING)
