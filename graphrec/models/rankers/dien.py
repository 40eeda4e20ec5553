"""The Deep Interest Evolution Network (Zhou et al., AAAI 2019, arXiv 1809.03672)."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from graphrec.models.ranker import Head, Ranker, RankerRecipe, products
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.recurrent import GRU, Steps
from graphrec.nn.sparse import group_softmax, group_sums, pair_dots, pairs_with_candidates, take


class DIENRecipe(RankerRecipe):
    auxiliary: NonNegativeFloat = 1.0

    def build(self, embedding: ItemEmbedding) -> Ranker:
        return DIEN(embedding, self)


class DIEN(Ranker):
    """logit = head([u, q, Σh, Σh ⊙ q]), where u is the interest that evolves towards q.

    One GRU extracts an interest i after each event. A second reads those, with its update gate
    scaled by softmax(i·W·q), and u is its last state.
    """

    def __init__(self, embedding: ItemEmbedding, recipe: DIENRecipe) -> None:
        super().__init__(embedding, recipe)
        dim, self.auxiliary = embedding.embedding_dim, recipe.auxiliary
        self.extractor, self.evolver = GRU(dim), GRU(dim)
        self.attention, self.head = nn.Linear(dim, dim, False), Head(embedding, 4, recipe.hidden)
        self._pending_losses: list[Tensor] = []

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        size, count, dim = candidates.shape
        padded = torch.compiler.is_exporting()  # an exported graph has a fixed number of steps
        steps = Steps.of_padded(owners, size, self.max_history) if padded else Steps.of(owners)
        interests = self.extractor(history, steps, steps.present)[:, 0]
        if self.training and self.auxiliary:
            others = torch.randperm(len(history), device=history.device)
            self._pending_losses = [self.auxiliary_loss(interests, history, owners, others)]

        events, slots = pairs_with_candidates(owners, count)
        affinities = pair_dots(interests, events, self.attention(candidates.flatten(0, 1)), slots)
        attention = group_softmax(affinities, slots, size * count).view(-1, count)
        attention = attention if steps.present is None else attention * steps.present
        states = take(self.evolver(interests, steps, attention).flatten(1), steps.lasts)
        evolved = group_sums(states, owners[steps.lasts], size).view(size, count, dim)
        summed = group_sums(history, owners, size)[:, None]
        crossed = products(summed, context, candidates)
        return self.head(context, evolved, candidates, summed, crossed)

    def auxiliary_loss(
        self, interests: Tensor, history: Tensor, owners: Tensor, others: Tensor
    ) -> Tensor:
        """Return the logistic loss of each interest at telling its next item from a random one.

        `others` is an [events] permutation, which picks the event that is each interest's negative.
        """
        events = (owners.diff() == 0).nonzero()[:, 0]
        true = pair_dots(interests, events, history, events + 1)
        false = pair_dots(interests, events, history, others[events])
        return -(F.logsigmoid(true) + F.logsigmoid(-false)).sum() / max(len(events), 1)

    def penalty(self) -> Tensor:
        pending, self._pending_losses = self._pending_losses, []
        return super().penalty() + self.auxiliary * sum(pending)
