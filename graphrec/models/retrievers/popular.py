"""The floor for any model: the items with the most events."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphrec.data.ragged import Ragged, ranges
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.models.recipes import RetrieverRecipe, TrainingData
from graphrec.recall.arrays import Arrays
from graphrec.recall.filters import ItemFilter
from graphrec.recall.retriever import Retriever, Scores


class PopularRecipe(RetrieverRecipe):
    def count(self, data: TrainingData) -> Arrays:
        return {"counts": data.popularity}

    def open(self, arrays: Arrays, device: str) -> Retriever:
        return Popular(arrays["counts"])


@dataclass(eq=False)
class Popular(Retriever, Scores):
    """An item's score is its number of events, by their weights, whatever the history."""

    counts: np.ndarray
    max_history = 0

    def scores(self, histories: Ragged) -> Scores:
        return self

    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        order = self._order
        if eligible.allowed is not None:
            order = order[eligible.allowed[order]]
        enough = np.minimum(eligible.seen.lengths + min(k, len(order)), len(order))
        items = Ragged.from_lengths(order[ranges(np.zeros_like(enough), enough)], enough)
        return eligible.best(CsrMatrix(items, self.at(items)), k)

    def at(self, candidates: Ragged) -> np.ndarray:
        return (self.counts[candidates.values] * (candidates.values != UNKNOWN)).astype(np.float32)

    def features(self, candidates: Ragged) -> list[np.ndarray]:
        return [np.log1p(self.at(candidates))]

    def is_filler(self, score: float) -> bool:
        return True

    def standing_in(
        self, model: Retriever, histories: Ragged, k: int, eligible: ItemFilter
    ) -> CsrMatrix:
        """The model's best items, or after an empty history the popular ones."""
        found = model.scores(histories).best(k, eligible)
        if not (empty := histories.lengths == 0).any():
            return found
        own = self.best(k, eligible)
        return CsrMatrix.joined(
            found.where(~empty[found.items.owners()]), own.where(empty[own.items.owners()])
        )

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.counts, kind="stable").astype(np.int32)
