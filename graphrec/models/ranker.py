"""What every ranker shares."""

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
from graphrec.nn.weights import restored_on
from graphrec.recall.arrays import Arrays, under

SHORTLIST = GraphRecipe()
_CANDIDATES_PER_CALL = 4096  # keeps a prediction's tensors in cache


class RankerRecipe(ModelRecipe):
    fitter: ClassVar[Any] = "graphrec.training.rankers:RankerTrainer"
    metric: ClassVar[str] = AUC
    takes_embedding: ClassVar[bool] = True
    needs_validation: ClassVar[bool] = True
    training: ClassVar[Mapping[str, Any]] = {"averaging": 0.7}

    hidden: tuple[PositiveInt, ...] = (200, 80)
    max_history: HistoryLength = 50
    candidates: PositiveInt = 500

    def space(self) -> Space:
        # Not the learning rate: it moves the peak little, yet decides who leads at early checks.
        return {"embedding.dim": [16, 32, 64], "model.max_history": [10, 20, 50]}

    def build(self, embedding: ItemEmbedding) -> "Ranker":
        raise NotImplementedError

    def least_bytes(self, log: Interactions) -> int:
        return SHORTLIST.least_bytes(log)

    def open(self, arrays: Arrays, device: str) -> Shortlisted:
        ranker = restored_on(arrays["vectors"], self.build, under("weights", arrays), device)
        first = SHORTLIST.open(under("shortlist", arrays), device)
        new_items = np.flatnonzero(arrays["shortlist.counts"] == 0)
        return Shortlisted(ranker, arrays["vectors"], first, self.candidates, new_items)


class Ranker(nn.Module):
    """Scores candidates against a history. A subclass gives `logits`."""

    prior: Tensor

    def __init__(self, embedding: ItemEmbedding, recipe: RankerRecipe) -> None:
        super().__init__()
        self.embedding, self.max_history = embedding, recipe.max_history
        self.register_buffer("prior", torch.zeros(()))  # the log odds at which training starts

    def logits(
        self, history: Tensor, owners: Tensor, candidates: Tensor, context: Tensor
    ) -> Tensor:
        """[events, dim] vectors, their [events] owners and [B, C, dim] vectors → [B, C].

        `context` is [B, fields, dim], with a field for each feature of the user or the occasion.
        """
        raise NotImplementedError

    def penalty(self) -> Tensor:
        return self.embedding.penalty()

    def forward(self, batch: Batch) -> Tensor:
        """[B, C] logits. An unknown candidate has the zero vector."""
        wanted = batch.candidates.flatten()
        vectors = self.embedding(torch.cat([batch.history, wanted.clamp(min=0)]))
        history, candidates = vectors.split([len(batch.history), len(wanted)])
        candidates = candidates * (wanted != UNKNOWN)[:, None]
        candidates, encoder = (
            candidates.unflatten(0, batch.candidates.shape),
            self.embedding.context,
        )
        context = encoder(batch.context, len(candidates)) if encoder else candidates[:, :0].detach()
        return self.logits(history, batch.owners, candidates, context) + self.prior

    def batch(self, examples: Examples) -> Batch:
        return Batch.of(examples, self.max_history, next(self.parameters()).device)

    @torch.no_grad()
    def predict(self, examples: Examples) -> np.ndarray:
        """The logit of every candidate, in bounded memory."""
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
    """(u + Σc) ⊙ q. A head is slow to learn by itself how the context bears on a candidate."""
    return (interest + context.sum(1, keepdim=True) if context.shape[1] else interest) * candidates


class Head(nn.Module):
    """A network from so many [B, C or 1, dim] vectors, and the context's, to [B, C] logits."""

    def __init__(
        self,
        embedding: ItemEmbedding,
        vectors: int,
        hidden: tuple[int, ...],
        activation: Activation = relu,
    ) -> None:
        super().__init__()
        vectors += embedding.context.fields if embedding.context else 0
        self.layers = feed_forward(
            vectors * embedding.embedding_dim, *hidden, 1, activation=activation
        )

    def forward(self, context: Tensor, *vectors: Tensor) -> Tensor:
        parts = list(torch.broadcast_tensors(*vectors))
        size, count, _ = parts[0].shape
        if context.shape[1]:
            parts.append(context.flatten(1)[:, None].expand(size, count, -1))
        return self.layers(torch.cat(parts, dim=2).flatten(0, 1)).view(size, count)
