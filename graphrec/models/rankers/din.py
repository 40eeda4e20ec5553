"""The Deep Interest Network (Zhou et al., KDD 2018, arXiv 1706.06978)."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from graphrec.models.ranker import Head, Ranker, RankerRecipe, products
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.dice import Dice
from graphrec.nn.layers.feed_forward import relu
from graphrec.nn.sparse import pairs_with_candidates, take, weighted_sums


class DINRecipe(RankerRecipe):
    attention: PositiveInt = 36
    activation: Literal["relu", "dice"] = "relu"

    def build(self, embedding: ItemEmbedding) -> Ranker:
        return DIN(embedding, self)


class DIN(Ranker):
    """logit = head([u, q, u ⊙ q]), where u = Σ a(h, q)·h is the user's interest given q.

    a is a network with one hidden layer on [h, q, h ⊙ q, h − q]. That layer is linear in h − q,
    so the last block folds into the first two, and q's share is computed once per candidate.
    """

    def __init__(self, embedding: ItemEmbedding, recipe: DINRecipe) -> None:
        super().__init__(embedding, recipe)
        dim, activation = embedding.embedding_dim, Dice if recipe.activation == "dice" else relu
        self.attention_hidden = nn.Linear(4 * dim, recipe.attention)
        self.attention_activation = activation(recipe.attention)
        self.attention_output = nn.Linear(recipe.attention, 1)
        nn.init.ones_(self.attention_output.bias)  # starts as sum pooling, which learns sooner
        self.head = Head(embedding, 3, recipe.hidden, activation)

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        size, count, dim = candidates.shape
        on_h, on_q, on_product, on_difference = self.attention_hidden.weight.T.split(dim)
        from_h = history @ (on_h + on_difference)
        from_q = candidates @ (on_q - on_difference) + self.attention_hidden.bias

        events, slots = pairs_with_candidates(owners, count)
        pairs = take(candidates.flatten(0, 1), slots).view(-1, count, dim) * history[:, None]
        hidden = take(from_q.flatten(0, 1), slots).addmm_(pairs.flatten(0, 1), on_product)
        hidden = self.attention_activation(hidden.unflatten(0, (-1, count)) + from_h[:, None])
        weights = self.attention_output(hidden).flatten()

        interest = weighted_sums(history, events, weights, slots, size * count).view_as(candidates)
        return self.head(context, interest, candidates, products(interest, context, candidates))
