"""A retriever that reads the time of each event."""

import numpy as np
from pydantic import PositiveFloat

from graphrec import GraphrecError
from graphrec.data.query import Query
from graphrec.graph.csr import CsrMatrix
from graphrec.models.recipes import TrainingData
from graphrec.models.spreading import SpreadingRecipe


class Fading(SpreadingRecipe):
    """Neighbours of the history's items. An event's weight halves every `half_life` days."""

    half_life: PositiveFloat = 7

    def edges(self, data: TrainingData) -> CsrMatrix:
        if data.log.positives.time is None:
            raise GraphrecError("fading needs a time column")
        return data.graph.edges.best(self.neighbours).normalised()

    def seeds(self, query: Query) -> CsrMatrix:
        by_position = super().seeds(query)
        days = (query.now[query.histories.owners()] - query.times) / 86_400
        fading = np.exp2(-(days / self.half_life).clip(0, 30), dtype=np.float32)
        return CsrMatrix(query.histories, by_position.scores * fading)
