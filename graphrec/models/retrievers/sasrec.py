"""Self-attentive sequential recommendation (Kang and McAuley, ICDM 2018, arXiv 1808.09781)."""

from math import sqrt

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from graphrec.models.encoder import Encoder, EncoderRecipe, Lookback
from graphrec.models.recipes import Space
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.dropout import Dropout
from graphrec.nn.layers.feed_forward import feed_forward
from graphrec.nn.sparse import group_softmax, pair_dots, take, weighted_sums


class SASRecRecipe(EncoderRecipe):
    layers: PositiveInt = 2

    def space(self) -> Space:
        return super().space() | {"model.layers": [1, 2, 3]}

    def build(self, embedding: ItemEmbedding) -> Encoder:
        return SASRec(embedding, self)


class SASRec(Encoder):
    """Blocks of causal self-attention with one head, over histories that have no padding.

    Order enters as a learned bias for each distance, in place of the paper's vector for each
    position: a history then reads the same wherever it starts.
    """

    def __init__(self, embedding: ItemEmbedding, recipe: SASRecRecipe) -> None:
        super().__init__(embedding, recipe)
        dim = embedding.embedding_dim
        self.blocks = nn.ModuleList(Block(dim, recipe) for _ in range(recipe.layers))

    def encode(self, x: Tensor, wanted: Lookback) -> Tensor:
        every = wanted.at_every_event() if wanted.at_every_event else wanted
        x = x * sqrt(x.shape[1])
        for block in self.blocks[:-1]:
            x = block(x, every)
        return self.blocks[-1](x, wanted)


class Block(nn.Module):
    """A pre-norm transformer block, from [events, dim] to [outputs, dim]."""

    def __init__(self, dim: int, recipe: SASRecRecipe) -> None:
        super().__init__()
        self.before_attention, self.before_network = nn.LayerNorm(dim), nn.LayerNorm(dim)
        # With one head, the key's matrix folds into the query's, and the output's into the value's.
        self.query, self.value = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.bias = nn.Parameter(-0.5 * torch.arange(1, recipe.max_history + 1).log())
        self.network, self.dropout = feed_forward(dim, 2 * dim, dim), Dropout(recipe.dropout)

    def forward(self, x: Tensor, wanted: Lookback) -> Tensor:
        keys = query_inputs = self.before_attention(x)
        if wanted.at_every_event:
            x, query_inputs = take(x, wanted.own), take(keys, wanted.own)
        queries = self.query(query_inputs) / sqrt(x.shape[1])
        logits = pair_dots(queries, wanted.outputs, keys, wanted.events)
        weights = group_softmax(logits + self.bias.gather(0, wanted.ages), wanted.outputs, len(x))
        attended = weighted_sums(keys, wanted.events, weights, wanted.outputs, len(x))
        x = x + self.dropout(self.value(attended))
        return x + self.dropout(self.network(self.before_network(x)))
