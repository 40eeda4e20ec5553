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

_NEGLIGIBLE = 1e-4  # to a re-ranker, a score below this is as good as 0


class SpreadingRecipe(RetrieverRecipe):
    """The settings of an item-to-item graph retriever. A subclass implements `edges`.

    An item's score is the sum, over a history's events, of the event's weight times the weight of
    the edge from the event's item.

    Args:
        neighbours: the most edges that an item keeps.
        recency: the n-th latest event weighs n ** −recency, before the weights are normalised.
        max_history: how many of a history's latest events are read.

    Example:
        >>> class Cooccurrence(SpreadingRecipe):
        ...     def edges(self, data):
        ...         return data.graph.edges.best(self.neighbours)
    """

    neighbours: PositiveInt = 100
    recency: Recency = 1
    max_history: HistoryLength = 20

    def space(self) -> Space:
        return {"model.recency": between(0, 2.5, log=False), "model.neighbours": between(20, 400)}

    def edges(self, data: TrainingData) -> CsrMatrix:
        """Return an [items, items] matrix with at most `neighbours` positive weights in a row."""
        raise NotImplementedError

    def seeds(self, query: Query) -> CsrMatrix:
        """Each request's history items, with the weight that spreads from each.

        The query has been cut to the latest `max_history` events.
        """
        return weigh_by_recency(query.histories, self.recency)

    def propagate(self, seeds: CsrMatrix, edges: CsrMatrix) -> CsrMatrix:
        """Turn [B, items] weighted histories into [B, items] scores, by default in one hop.

        It must be linear in `seeds`, so that a score can be split into each event's contribution.
        """
        return seeds.matmul(edges)

    def count(self, data: TrainingData) -> Arrays:
        return {**self.edges(data).to_arrays(), "counts": data.popularity}

    def open(self, arrays: Arrays, device: str) -> Retriever:
        return Spreading(self, CsrMatrix.from_arrays(arrays), Popular(arrays["counts"]))


class Spreading(Retriever):
    """A fitted graph retriever. Popular items fill the results that its edges cannot."""

    edges: CsrMatrix
    threads = None

    def __init__(self, recipe: SpreadingRecipe, edges: CsrMatrix, popular: Popular) -> None:
        self.recipe, self.edges, self.popular = recipe, edges, popular
        self.max_history = recipe.max_history

    def scores(self, query: Query) -> Scores:
        seeds = self.recipe.seeds(query.latest(self.max_history))
        return _Reached(self, query.histories, self.recipe.propagate(seeds, self.edges))

    def are_fallbacks(self, scores: np.ndarray) -> np.ndarray:
        return scores < 0

    def influences(self, one: Query, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the history's items, and what each contributes to each score, as [S, len(items)].

        The contributions are exact: they add up to the scores.
        """
        seeds = self.recipe.seeds(one.latest(self.max_history)).sum_duplicates()
        one_per_row = CsrMatrix.one_hot(seeds.items.values, seeds.scores)
        return seeds.items.values, self.recipe.propagate(one_per_row, self.edges).at_each(items)


def weigh_by_recency(histories: Ragged, recency: float) -> CsrMatrix:
    """Weigh each history's n-th latest event by n ** −recency, scaled so that rows sum to 1."""
    weights = (histories.ages() + 1).astype(np.float32) ** np.float32(-recency)
    return CsrMatrix(histories, weights).normalised()


@dataclass(frozen=True, eq=False)
class _Reached(Scores):
    """Propagated scores. Items that no edge reached score below zero, in order of popularity."""

    model: Spreading
    histories: Ragged
    reached: CsrMatrix

    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        found = eligible.best(self.reached, k)
        if (found.items.lengths >= k).all():
            return found
        popular = self.model.popular.best(k, eligible)
        popular = popular.where(found.at(popular.items) == 0)
        fallbacks = CsrMatrix(popular.items, _below_zero(popular.scores))
        return CsrMatrix.joined(found, fallbacks).best(k)

    def at(self, candidates: Ragged) -> np.ndarray:
        scores = self.reached.at(candidates)
        return np.where(scores > 0, scores, _below_zero(self.model.popular.at(candidates)))

    def features(self, candidates: Ragged) -> list[np.ndarray]:
        """Return two log-scaled scores: from the whole history, and from its last item alone."""
        from_last = weigh_by_recency(self.histories.latest(1), 0).matmul(self.model.edges)
        return [np.log1p(each.at(candidates) / _NEGLIGIBLE) for each in (self.reached, from_last)]


def _below_zero(counts: np.ndarray) -> np.ndarray:
    """Map counts into [−1, 0), keeping their order, so that they rank below reached items."""
    return -1 / (1 + counts)
