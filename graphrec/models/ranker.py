"""The base classes of CTR rankers, and the layers that they share.

In the rankers' formulas, h is the vector of a history's item and q is the candidate's.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from graphrec.config import HistoryLength
from graphrec.data.interactions import Interactions
from graphrec.data.sampling.examples import Examples
from graphrec.data.vocabulary import UNKNOWN
from graphrec.models.batch import Batch
from graphrec.models.recipes import AUC, ModelRecipe, Space
from graphrec.models.retrievers.graph import GraphRecipe
from graphrec.models.shortlist import Shortlisted
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.feed_forward import Activation, feed_forward, relu
from graphrec.nn.weights import restore_network
from graphrec.recall.arrays import Arrays, under

SHORTLIST = GraphRecipe()
_CANDIDATES_PER_CALL = 4096  # keeps a prediction's tensors in cache


class RankerRecipe(ModelRecipe):
    """The settings of a CTR ranker. A subclass implements `build`.

    Args:
        hidden: the widths of the head's hidden layers.
        max_history: how many of a history's latest events are read.
        candidates: how many items the graph retriever shortlists for it when recommending.

    Example:
        >>> class DotRecipe(RankerRecipe):
        ...     def build(self, embedding):
        ...         return Dot(embedding, self)  # see `Ranker`
    """

    fitter: ClassVar[Any] = "graphrec.training.rankers:RankerTrainer"
    metric: ClassVar[str] = AUC
    takes_embedding: ClassVar[bool] = True
    needs_validation: ClassVar[bool] = True
    training: ClassVar[Mapping[str, Any]] = {"averaging": 0.7}

    hidden: tuple[PositiveInt, ...] = (200, 80)
    max_history: HistoryLength = 50
    candidates: PositiveInt = 500

    def space(self) -> Space:
        # Not the learning rate: it barely moves the best score, yet decides who leads early.
        return {"embedding.dim": [16, 32, 64], "model.max_history": [10, 20, 50]}

    def build(self, embedding: ItemEmbedding) -> "Ranker":
        """Return an untrained `Ranker` on this item embedding."""
        raise NotImplementedError

    def min_bytes(self, log: Interactions) -> int:
        return SHORTLIST.min_bytes(log)

    def open(self, arrays: Arrays, device: str) -> Shortlisted:
        ranker = restore_network(arrays["vectors"], self.build, under("weights", arrays), device)
        first = SHORTLIST.open(under("shortlist", arrays), device)
        new_items = np.flatnonzero(arrays["shortlist.counts"] == 0)
        return Shortlisted(ranker, arrays["vectors"], first, self.candidates, new_items)


class Ranker(nn.Module):
    """A network that scores candidates against a history. A subclass implements `logits`.

    Args:
        embedding: the item embedding, for histories and candidates alike.
        recipe: the model's settings.

    Example:
        >>> from graphrec.nn.sparse import group_means
        >>> class Dot(Ranker):
        ...     def logits(self, history, owners, candidates, context):
        ...         users = group_means(history, owners, len(candidates))
        ...         return (users[:, None] * candidates).sum(2)
    """

    prior: Tensor

    def __init__(self, embedding: ItemEmbedding, recipe: RankerRecipe) -> None:
        super().__init__()
        self.embedding, self.max_history = embedding, recipe.max_history
        self.register_buffer("prior", torch.zeros(()))  # the log odds at which training starts

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        """Score C candidates for each of B histories.

        Args:
            history: [events, dim] item vectors of all the histories, concatenated, oldest first.
            owners: [events] the history that each event belongs to. A history may have none.
            candidates: [B, C, dim] item vectors.
            context: [B, fields, dim], with a field for each user or context feature, if any.

        Returns:
            [B, C] logits.
        """
        raise NotImplementedError

    def penalty(self) -> Tensor:
        """Return the term to add to the loss for the forward passes since the last call."""
        return self.embedding.penalty()

    def forward(self, batch: Batch) -> Tensor:
        """[B, C] logits. An unknown candidate has the zero vector."""
        items = batch.candidates.flatten()
        vectors = self.embedding(torch.cat([batch.history, items.clamp(min=0)]))
        history, candidates = vectors.split([len(batch.history), len(items)])
        candidates = candidates * (items != UNKNOWN)[:, None]
        candidates = candidates.unflatten(0, batch.candidates.shape)
        encoder = self.embedding.context
        context = encoder(batch.context, len(candidates)) if encoder else candidates[:, :0].detach()
        return self.logits(history, batch.owners, candidates, context) + self.prior

    def batch(self, examples: Examples) -> Batch:
        return Batch.of(examples, self.max_history, next(self.parameters()).device)

    @torch.no_grad()
    def predict(self, examples: Examples) -> np.ndarray:
        """Return the [N, C] logits of the examples' candidates, in eval mode and bounded memory."""
        self.eval()
        logits = np.empty(examples.candidates.shape, np.float32)
        width = min(examples.candidates.shape[1], _CANDIDATES_PER_CALL)
        height = _CANDIDATES_PER_CALL // width
        for top in range(0, len(examples), height):
            rows = slice(top, top + height)
            batch = self.batch(examples[rows])
            blocks = batch.candidates.split(width, dim=1)
            scores = [self(replace(batch, candidates=block)) for block in blocks]
            logits[rows] = torch.cat(scores, dim=1).numpy(force=True)
        return logits


def products(interest: Tensor, context: Tensor, candidates: Tensor) -> Tensor:
    """Return the [B, C, dim] products (interest + Σ context fields) ⊙ candidates.

    The context is included because a head is slow to learn by itself how it bears on a candidate.
    """
    return (interest + context.sum(1, keepdim=True) if context.shape[1] else interest) * candidates


class Head(nn.Module):
    """An MLP from concatenated vectors and the context's fields to [B, C] logits.

    `vectors` is how many tensors `forward` takes after the context. Each is [B, C or 1, dim].
    """

    def __init__(
        self,
        embedding: ItemEmbedding,
        vectors: int,
        hidden: tuple[int, ...],
        activation: Activation = relu,
    ) -> None:
        super().__init__()
        vectors += embedding.context.fields if embedding.context else 0
        width = vectors * embedding.embedding_dim
        self.layers = feed_forward(width, *hidden, 1, activation=activation)

    def forward(self, context: Tensor, *vectors: Tensor) -> Tensor:
        parts = list(torch.broadcast_tensors(*vectors))
        size, count, _ = parts[0].shape
        if context.shape[1]:
            parts.append(context.flatten(1)[:, None].expand(size, count, -1))
        return self.layers(torch.cat(parts, dim=2).flatten(0, 1)).view(size, count)
