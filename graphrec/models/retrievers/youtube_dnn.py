"""YouTube's candidate generator (Covington et al., RecSys 2016)."""

from math import sqrt

from pydantic import PositiveInt
from torch import Tensor

from graphrec.config import HistoryLength
from graphrec.models.encoder import Encoder, EncoderRecipe, Lookback
from graphrec.models.recipes import Space, between
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.feed_forward import feed_forward


class YouTubeDNNRecipe(EncoderRecipe):
    max_history: HistoryLength = 10
    hidden: tuple[PositiveInt, ...] = (256,)

    def space(self) -> Space:
        return super().space() | {"model.max_history": between(2, 50)}

    def build(self, embedding: ItemEmbedding) -> Encoder:
        return YouTubeDNN(embedding, self)


class YouTubeDNN(Encoder):
    """user = tower(the mean of h). Order does not enter, so the history is kept short."""

    def __init__(self, embedding: ItemEmbedding, recipe: YouTubeDNNRecipe) -> None:
        super().__init__(embedding, recipe)
        self.tower = feed_forward(embedding.embedding_dim, *recipe.hidden, embedding.embedding_dim)

    def encode(self, x: Tensor, wanted: Lookback) -> Tensor:
        return self.tower(wanted.means(x) * sqrt(x.shape[1]))
