"""Items in order of popularity: a model of its own, and the fallback of every other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphrec.data.query import Query
from graphrec.data.ragged import Ragged, ranges
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.recall.filters import ItemFilter
from graphrec.recall.retriever import Retriever, Scores


@dataclass(eq=False)
class Popular(Retriever, Scores):
    """An item's score is its number of events, by their weights, whatever the history."""

    counts: np.ndarray
    max_history = 0

    def scores(self, query: Query) -> Scores:
        return self

    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        order = self._order
        if eligible.allowed is not None:
            order = order[eligible.allowed[order]]
        depths = np.minimum(eligible.seen.lengths + min(k, len(order)), len(order))
        items = Ragged.from_lengths(order[ranges(np.zeros_like(depths), depths)], depths)
        return eligible.best(CsrMatrix(items, self.at(items)), k)

    def at(self, candidates: Ragged) -> np.ndarray:
        return (self.counts[candidates.values] * (candidates.values != UNKNOWN)).astype(np.float32)

    def features(self, candidates: Ragged) -> list[np.ndarray]:
        return [np.log1p(self.at(candidates))]

    def are_fallbacks(self, scores: np.ndarray) -> np.ndarray:
        return np.ones(len(scores), bool)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.counts, kind="stable").astype(np.int32)
