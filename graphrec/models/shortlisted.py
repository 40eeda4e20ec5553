"""A ranker as a retriever: it orders a shortlist, so its cost does not grow with the catalogue."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from graphrec.data.examples import Examples
from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN
from graphrec.recall.eligible import Eligible
from graphrec.recall.retriever import Retriever, Scores
from graphrec.recall.scored import Scored

if TYPE_CHECKING:
    from graphrec.models.ranker import Ranker


class Shortlisted(Retriever):
    gives_logits = True

    def __init__(self, ranker: "Ranker", vectors: np.ndarray, first: Retriever, depth: int) -> None:
        self.ranker, self.vectors, self.first, self.depth = ranker, vectors, first, depth
        self.max_history, self.edges = ranker.max_history, first.edges

    def scores(self, histories: Ragged) -> Scores:
        return _Logits(self, histories)


@dataclass(frozen=True, eq=False)
class _Logits(Scores):
    model: Shortlisted
    histories: Ragged

    def best(self, k: int, eligible: Eligible) -> Scored:
        shortlist = self.model.first.scores(self.histories).best(max(k, self.model.depth), eligible)
        return self.best_among(shortlist.items, k)

    def at(self, candidates: Ragged) -> np.ndarray:
        places, rows = (candidates.owners(), candidates.ranks()), np.arange(len(candidates))
        padded = np.full((len(candidates), candidates.lengths.max(initial=1)), UNKNOWN)
        padded[places] = candidates.values
        examples = Examples(self.histories, rows, self.histories.lengths, padded)
        return self.model.ranker.predict(examples)[places]
