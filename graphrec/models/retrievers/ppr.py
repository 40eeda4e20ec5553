"""Personalised PageRank (Haveliwala, WWW 2002), on the edges of `graph`."""

from typing import Annotated

from pydantic import Field, PositiveInt

from graphrec.graph.csr import CsrMatrix
from graphrec.models.recipes import Space, TrainingData, between
from graphrec.models.retrievers.graph import GraphRecipe


class PPRRecipe(GraphRecipe):
    """score = restart · Σ (1 − restart)ᵗ · s·Pᵗ, for a random walk from the history s.

    P is the graph with rows that sum to 1. Mass under `tolerance` is not passed on, so at most
    1 / (restart · tolerance) rows of P are read, however large the graph is. Mass that reaches an
    item with no edges is lost, which scales a history's scores but does not reorder them.
    """

    neighbours: PositiveInt = 50
    restart: Annotated[float, Field(ge=0.01, lt=1)] = 0.5
    tolerance: Annotated[float, Field(ge=1e-9, le=0.01)] = 1e-3

    def space(self) -> Space:
        return super().space() | {"model.restart": between(0.15, 0.9, log=False)}

    def edges(self, data: TrainingData) -> CsrMatrix:
        return super().edges(data).normalised()

    def propagate(self, seeds: CsrMatrix, edges: CsrMatrix) -> CsrMatrix:
        walking, stopped = seeds, []
        while True:
            stopped.append(CsrMatrix(walking.items, walking.scores * self.restart))
            walking = walking.where(walking.scores >= self.tolerance)
            if not len(walking.scores):
                return CsrMatrix.joined(*stopped).sum_duplicates()
            walking = CsrMatrix(walking.items, walking.scores * (1 - self.restart)).matmul(edges)
