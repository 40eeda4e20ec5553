"""Retrieval from item vectors alone."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from graphrec.config import HistoryLength
from graphrec.data.ragged import Ragged
from graphrec.graph.topk import top_k
from graphrec.models.encoder import Encoder, EncoderRecipe, Lookback
from graphrec.models.recipes import Space, between
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import group_sums

_KMEANS_ROUNDS = 5


class VectorsRecipe(EncoderRecipe):
    """Retrieves the items nearest to the mean of a history's vectors, or to several `centres`.

    Pretrained vectors are frozen by default. Any others are trained to suit the mean.
    """

    embedding_settings: ClassVar[Mapping[str, Any]] = {
        **EncoderRecipe.embedding_settings,
        "freeze": True,
    }

    max_history: HistoryLength = 10
    centres: PositiveInt = Field(1, le=32)

    def space(self) -> Space:
        return {"model.max_history": between(1, 50), "model.centres": between(1, 8)}

    def build(self, embedding: ItemEmbedding) -> Encoder:
        return Centres(embedding, self)


class Centres(Encoder):
    """The user is the mean of their history's directions, or several means by spherical k-means."""

    def __init__(self, embedding: ItemEmbedding, recipe: VectorsRecipe) -> None:
        super().__init__(embedding, recipe)
        self.interests = recipe.centres

    def encode(self, x: Tensor, wanted: Lookback) -> Tensor:
        return wanted.means(x)

    def queries(self, x: Tensor, histories: Ragged) -> Tensor:
        if self.interests == 1:
            return super().queries(x, histories)
        owners = torch.from_numpy(histories.owners()).long().to(x.device)
        centres = self._initial_centres(x, histories, owners)
        for _ in range(_KMEANS_ROUNDS):
            nearest = torch.einsum("ecd,ed->ec", centres[owners], x).argmax(1)
            sums = group_sums(x, owners * self.interests + nearest, len(histories) * self.interests)
            sums = sums.view_as(centres)
            centres = torch.where(sums.any(2, keepdim=True), F.normalize(sums, dim=2), centres)
        return centres

    def _initial_centres(self, x: Tensor, histories: Ragged, owners: Tensor) -> Tensor:
        """Pick [B, interests, dim] starting centres by farthest-first traversal.

        The first is the latest item, and each next one is the item least like those picked so far.
        """
        picks, similarity = [x[histories.offsets[1:] - 1]], x.new_full((len(x),), -torch.inf)
        while len(picks) < self.interests:
            similarity = similarity.maximum((picks[-1][owners] * x).sum(1))
            dissimilarity = Ragged((-similarity).numpy(force=True), histories.offsets)
            picks.append(x[top_k(dissimilarity, 1).values])
        return torch.stack(picks, dim=1)
