"""Recipes for the built-in embeddings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.graph.interest_graph import InterestGraph
from graphrec.nn.embedding import ItemEmbedding, PlainEmbedding
from graphrec.settings import Settings


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that an embedding may learn from."""

    log: Interactions
    config: Config

    @cached_property
    def graph(self) -> InterestGraph:
        settings = self.config.graph
        return InterestGraph.from_log(self.log, settings.window, settings.k, seed=self.config.seed)


class EmbeddingRecipe(Settings):
    dim: PositiveInt = 32

    def build(self, data: TrainingData) -> ItemEmbedding:
        raise NotImplementedError


class Plain(EmbeddingRecipe):
    def build(self, data: TrainingData) -> ItemEmbedding:
        return PlainEmbedding(len(data.log.items), self.dim, sparse=True)


class Penalised(EmbeddingRecipe):
    """A frequent item is in more batches, so it pays only min(1, l2_count / its events) of λ."""

    l2: NonNegativeFloat = 8.0
    l2_count: PositiveFloat | None = 5

    def options(self, data: TrainingData) -> dict[str, Any]:
        counts = torch.from_numpy(data.log.item_counts)
        scale = None if self.l2_count is None else (self.l2_count / counts).clamp(max=1)
        return {"l2": self.l2, "l2_scale": scale, "sparse": True}


class PlainL2(Penalised):
    def build(self, data: TrainingData) -> ItemEmbedding:
        return PlainEmbedding(len(data.log.items), self.dim, **self.options(data))


class Res(Penalised):
    central: ClassVar[str]

    def build(self, data: TrainingData) -> ItemEmbedding:
        from graphrec.nn.res_embedding import ResEmbedding  # PyG takes seconds to import

        return ResEmbedding(data.graph, self.dim, self.central, **self.options(data))


class ResMean(Res):
    central = "mean"


class ResGCN(Res):
    central = "gcn"


class ResAttention(Res):
    central = "attention"
