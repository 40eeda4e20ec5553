"""The Deep Interest Network (Zhou et al., KDD 2018, arXiv 1706.06978)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from graphrec.models.ranker import Head, Ranker, RankerRecipe
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import take, weighted_sums


class DINRecipe(RankerRecipe):
    attention: PositiveInt = 36

    def build(self, embedding: ItemEmbedding) -> Ranker:
        return DIN(embedding, self)


class DIN(Ranker):
    """logit = head([u, q, u ⊙ q]), where u = Σ a(h, q)·h is the interest that q calls up.

    a is a network with one hidden layer on [h, q, h ⊙ q, h − q]. That layer is linear in h − q,
    so the last block folds into the first two, and q's share is computed once per candidate.
    """

    def __init__(self, embedding: ItemEmbedding, recipe: DINRecipe) -> None:
        super().__init__(embedding, recipe)
        dim = embedding.embedding_dim
        self.attention_hidden = nn.Linear(4 * dim, recipe.attention)
        self.attention_output = nn.Linear(recipe.attention, 1)
        nn.init.ones_(self.attention_output.bias)  # starts as sum pooling, which learns sooner
        self.head = Head(3 * dim, recipe.hidden)

    def logits(self, history: Tensor, owners: Tensor, candidates: Tensor) -> Tensor:
        size, count, dim = candidates.shape
        on_h, on_q, on_product, on_difference = self.attention_hidden.weight.T.split(dim)
        from_h = history @ (on_h + on_difference)
        from_q = candidates @ (on_q - on_difference) + self.attention_hidden.bias

        # One row for each pair of a history event and a candidate of its owner.
        events = torch.arange(len(history), device=history.device).repeat_interleave(count)
        slots = (owners[:, None] * count + torch.arange(count, device=owners.device)).flatten()
        products = take(candidates.flatten(0, 1), slots).view(-1, count, dim) * history[:, None]
        hidden = take(from_q.flatten(0, 1), slots).addmm_(products.flatten(0, 1), on_product)
        hidden = (hidden.unflatten(0, (-1, count)) + from_h[:, None]).relu_()
        weights = self.attention_output(hidden).flatten()

        interest = weighted_sums(history, events, weights, slots, size * count).view_as(candidates)
        return self.head(interest, candidates, interest * candidates)
