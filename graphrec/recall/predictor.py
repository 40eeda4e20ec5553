"""The one place where a fitted model answers: for evaluation, Python, the CLI, HTTP and hosts."""

from dataclasses import dataclass

import numpy as np

from graphrec.data.query import Query
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.graph.csr import CsrMatrix
from graphrec.recall.filters import ItemFilter
from graphrec.recall.popularity import Popular
from graphrec.recall.retriever import Retriever


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each request's results, best first. `is_fallback` marks those that are only popular."""

    results: CsrMatrix
    is_fallback: np.ndarray


class Predictor:
    """A retriever, with the filters and the popularity fallback that every answer goes through.

    Args:
        popularity: [items] scores for a request whose history is empty.
        recommends_seen: whether a history's own items are results, unless a request says.
    """

    def __init__(self, retriever: Retriever, popularity: np.ndarray, recommends_seen: bool) -> None:
        self.retriever, self.popular = retriever, Popular(popularity)
        self.recommends_seen = recommends_seen

    def recommend(
        self,
        query: Query,
        k: int,
        include_seen: bool | None = None,
        allowed: np.ndarray | None = None,
        blocked: Ragged | None = None,
    ) -> Prediction:
        """The k best eligible items for each request, or all of them if there are fewer.

        `allowed` is a mask over the items for all requests, and `blocked` a list for each.
        """
        seen_too = self.recommends_seen if include_seen is None else include_seen
        eligible = ItemFilter.after(query.histories, seen_too, allowed).without(blocked)
        eligible = eligible if include_seen else eligible.without(query.disliked)
        k, is_empty = min(k, len(self.popular.counts)), query.histories.lengths == 0
        found = self.retriever.scores(query).best(k, eligible)
        if is_empty.any():
            popular = self.popular.best(k, eligible)
            fallbacks = popular.where(is_empty[popular.items.owners()])
            found = CsrMatrix.joined(found.where(~is_empty[found.items.owners()]), fallbacks)
        are_counts = is_empty.repeat(found.items.lengths)
        scores = np.where(are_counts, found.scores, self._calibrated(found.scores))
        is_fallback = are_counts | self.retriever.are_fallbacks(found.scores)
        return Prediction(CsrMatrix(found.items, scores), is_fallback)

    def score(self, examples: Examples, fall_back: bool = False) -> np.ndarray:
        """[N, C] scores of the candidates. With `fall_back`, an empty history gets popularity."""
        scores = self._calibrated(self.retriever.predict(examples))
        if fall_back and (is_empty := examples.depths == 0).any():
            scores[is_empty] = self.popular.predict(examples[is_empty])
        return scores

    def _calibrated(self, scores: np.ndarray) -> np.ndarray:
        """Logits become chances, in double precision so that confident ones stay distinct."""
        scores = scores.astype(np.float64)
        return np.exp(-np.logaddexp(0, -scores)) if self.retriever.gives_logits else scores
