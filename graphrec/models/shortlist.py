"""A ranker as a retriever: it orders a shortlist, so its cost does not grow with the catalogue."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.spectral import unit
from graphrec.recall.filters import ItemFilter
from graphrec.recall.index import ExactIndex
from graphrec.recall.retriever import Retriever, Scores


class Shortlisted(Retriever):
    """Recommends by scoring a retriever's shortlist with a ranker.

    Args:
        ranker: the trained `Ranker`.
        vectors: its [items, dim] item vectors.
        first: the retriever that makes the shortlist.
        depth: the shortlist's length, unless more results are asked for.
        new_items: the ascending indices of the items that have no events.
    """

    gives_logits = True
    vectors: np.ndarray

    def __init__(
        self, ranker: Any, vectors: np.ndarray, first: Retriever, depth: int, new_items: np.ndarray
    ) -> None:
        self.ranker, self.vectors, self.first, self.depth = ranker, vectors, first, depth
        self.max_history, self.edges = ranker.max_history, first.edges
        self.new_items = new_items.astype(np.int32)
        self.new_index = ExactIndex(unit(vectors[new_items]))

    def nearest_new_items(self, query: Query, eligible: ItemFilter) -> CsrMatrix:
        """Return the items without events that are nearest to each history's mean vector.

        No edge leads to such an item, so these are added to the graph's shortlist.
        """
        user_vectors, count = self.user_vectors(query), 1 + self.depth // 10
        found = self.new_index.search(user_vectors, count, eligible.among(self.new_items))
        items = Ragged(self.new_items[found.items.values], found.items.offsets)
        return CsrMatrix(items, found.scores)

    def scores(self, query: Query) -> Scores:
        return _Logits(self, query)


@dataclass(frozen=True, eq=False)
class _Logits(Scores):
    model: Shortlisted
    query: Query

    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        shortlist = self.model.first.scores(self.query).best(max(k, self.model.depth), eligible)
        if len(self.model.new_items):
            nearest_new_items = self.model.nearest_new_items(self.query, eligible)
            shortlist = CsrMatrix.joined(shortlist, nearest_new_items).sum_duplicates()
        return self.best_among(shortlist.items, k)

    def at(self, candidates: Ragged) -> np.ndarray:
        positions = candidates.owners(), candidates.positions()
        padded = np.full((len(candidates), candidates.lengths.max(initial=1)), UNKNOWN)
        padded[positions] = candidates.values
        return self.model.ranker.predict(Examples.after(self.query, padded))[positions]
