"""Recipes for a table with one free vector for each item."""

from graphrec.config import Dim
from graphrec.models.recipes import DEFAULT_DIM, EmbeddingRecipe, Penalised, TrainingData
from graphrec.nn.embedding import ItemEmbedding, PlainEmbedding


class Plain(EmbeddingRecipe):
    dim: Dim = DEFAULT_DIM

    def reads_graph(self) -> bool:
        return False

    def build(self, data: TrainingData) -> ItemEmbedding:
        return PlainEmbedding(len(data.log.items), self.dim, sparse=True)


class PlainL2(Penalised):
    dim: Dim = DEFAULT_DIM

    def reads_graph(self) -> bool:
        return False

    def build(self, data: TrainingData) -> ItemEmbedding:
        return PlainEmbedding(len(data.log.items), self.dim, **self.options(data))
