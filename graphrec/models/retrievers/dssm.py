"""DSSM: a user tower and an item tower, scored by cosine (Huang et al., CIKM 2013)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from graphrec.models.encoder import Encoder, EncoderRecipe, Lookback
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.feed_forward import feed_forward
from graphrec.nn.sparse import weighted_sums


class DSSMRecipe(EncoderRecipe):
    hidden: tuple[PositiveInt, ...] = (256,)

    def build(self, embedding: ItemEmbedding) -> Encoder:
        return DSSM(embedding, self)


class DSSM(Encoder):
    """user = p + tower([p, the latest h]), where p is the direction of Σ w[age]·h."""

    def __init__(self, embedding: ItemEmbedding, recipe: DSSMRecipe) -> None:
        super().__init__(embedding, recipe)
        dim = embedding.embedding_dim
        self.log_weights = nn.Parameter(-0.5 * torch.arange(1, recipe.max_history + 1).log())
        self.tower = feed_forward(2 * dim, *recipe.hidden, dim)

    def encode(self, x: Tensor, wanted: Lookback) -> Tensor:
        weights = self.log_weights.exp().gather(0, wanted.ages)
        pooled = weighted_sums(x, wanted.events, weights, wanted.outputs, len(wanted))
        pooled = nn.functional.normalize(pooled)
        return pooled + self.dropout(self.tower(torch.cat([pooled, x[wanted.own]], dim=1)))
