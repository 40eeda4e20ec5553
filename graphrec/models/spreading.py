"""What the graph retrievers share: a history's weight spreads along the edges of an item graph."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from graphrec.config import HistoryLength
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.models.recipes import RetrieverRecipe, Space, TrainingData, between
from graphrec.recall.arrays import Arrays
from graphrec.recall.filters import ItemFilter
from graphrec.recall.popularity import Popular
from graphrec.recall.retriever import Retriever, Scores

Share = Annotated[float, Field(ge=0, le=1)]
Recency = Annotated[float, Field(ge=0, le=8)]

_FAINT = 1e-4  # scores below this tell a re-ranker no more than none


class SpreadingRecipe(RetrieverRecipe):
    """The n-th latest event weighs n ** −recency. A subclass gives `edges`."""

    neighbours: PositiveInt = 100
    recency: Recency = 1
    max_history: HistoryLength = 20

    def space(self) -> Space:
        return {"model.recency": between(0, 2.5, log=False), "model.neighbours": between(20, 400)}

    def edges(self, data: TrainingData) -> CsrMatrix:
        """For each item, at most `neighbours` others, with positive weights."""
        raise NotImplementedError

    def seeds(self, query: Query) -> CsrMatrix:
        """Each request's history items, with the weight that spreads from each.

        The query has been cut to the latest `max_history` events.
        """
        return weigh_by_recency(query.histories, self.recency)

    def propagate(self, seeds: CsrMatrix, edges: CsrMatrix) -> CsrMatrix:
        """Must be linear in the seeds, so that a score splits into its events' shares."""
        return seeds.matmul(edges)

    def count(self, data: TrainingData) -> Arrays:
        return {**self.edges(data).to_arrays(), "counts": data.popularity}

    def open(self, arrays: Arrays, device: str) -> Retriever:
        return Spreading(self, CsrMatrix.from_arrays(arrays), Popular(arrays["counts"]))


class Spreading(Retriever):
    edges: CsrMatrix
    threads = None

    def __init__(self, recipe: SpreadingRecipe, edges: CsrMatrix, popular: Popular) -> None:
        self.recipe, self.edges, self.popular = recipe, edges, popular
        self.max_history = recipe.max_history

    def scores(self, query: Query) -> Scores:
        seeds = self.recipe.seeds(query.latest(self.max_history))
        return _Reached(self, query.histories, self.recipe.propagate(seeds, self.edges))

    def are_fillers(self, scores: np.ndarray) -> np.ndarray:
        return scores < 0

    def influences(self, one: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Exact shares: they add up to the scores."""
        seeds = self.recipe.seeds(one.latest(self.max_history)).sum_duplicates()
        apart = self.recipe.propagate(
            CsrMatrix.one_hot(seeds.items.values, seeds.scores), self.edges
        )
        return seeds.items.values, apart.at_each(items)


def weigh_by_recency(histories: Ragged, recency: float) -> CsrMatrix:
    weights = (histories.ages() + 1).astype(np.float32) ** np.float32(-recency)
    return CsrMatrix(histories, weights).normalised()


@dataclass(frozen=True, eq=False)
class _Reached(Scores):
    """Items that nothing reached score below zero, in order of popularity."""

    model: Spreading
    histories: Ragged
    reached: CsrMatrix

    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        found = eligible.best(self.reached, k)
        if (found.items.lengths >= k).all():
            return found
        popular = self.model.popular.best(k, eligible)
        popular = popular.where(found.at(popular.items) == 0)
        return CsrMatrix.joined(found, CsrMatrix(popular.items, _below_zero(popular.scores))).best(
            k
        )

    def at(self, candidates: Ragged) -> np.ndarray:
        scores = self.reached.at(candidates)
        return np.where(scores > 0, scores, _below_zero(self.model.popular.at(candidates)))

    def features(self, candidates: Ragged) -> list[np.ndarray]:
        from_last = weigh_by_recency(self.histories.latest(1), 0).matmul(self.model.edges)
        return [np.log1p(each.at(candidates) / _FAINT) for each in (self.reached, from_last)]


def _below_zero(counts: np.ndarray) -> np.ndarray:
    return -1 / (1 + counts)
