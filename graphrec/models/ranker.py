"""What every ranker shares."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from graphrec.data.batch import Batch
from graphrec.data.examples import Examples
from graphrec.data.vocabulary import UNKNOWN
from graphrec.models.graph import GraphRecipe
from graphrec.models.layers import relu_network
from graphrec.models.recipes import ModelRecipe, Space
from graphrec.models.shortlisted import Shortlisted
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.weights import restored_on
from graphrec.recall.arrays import Arrays, under

SHORTLIST = GraphRecipe()
_CANDIDATES_PER_CALL = 4096  # keeps a prediction's tensors in cache


class RankerRecipe(ModelRecipe):
    takes_embedding: ClassVar[bool] = True

    hidden: tuple[PositiveInt, ...] = (200, 80)
    max_history: PositiveInt = 50
    candidates: PositiveInt = 500

    def space(self) -> Space:
        # Not the learning rate: it moves the peak little, yet decides who leads at early checks.
        return {"embedding.dim": [16, 32, 64], "model.max_history": [10, 20, 50]}

    def build(self, embedding: ItemEmbedding) -> "Ranker":
        raise NotImplementedError

    def open(self, arrays: Arrays, device: str) -> Shortlisted:
        ranker = restored_on(arrays["vectors"], self.build, under("weights", arrays), device)
        first = SHORTLIST.open(under("shortlist", arrays), device)
        return Shortlisted(ranker, arrays["vectors"], first, self.candidates)


class Ranker(nn.Module):
    """Scores candidates against a history. A subclass gives `logits`."""

    def __init__(self, embedding: ItemEmbedding, recipe: RankerRecipe) -> None:
        super().__init__()
        self.embedding, self.max_history = embedding, recipe.max_history

    def logits(self, history: Tensor, owners: Tensor, candidates: Tensor) -> Tensor:
        """[events, dim] vectors, their [events] owners and [B, C, dim] vectors → [B, C]."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """[B, C] logits. An unknown candidate has the zero vector."""
        wanted = batch.candidates.flatten()
        vectors = self.embedding(torch.cat([batch.history, wanted.clamp(min=0)]))
        history, candidates = vectors.split([len(batch.history), len(wanted)])
        candidates = candidates * (wanted != UNKNOWN)[:, None]
        return self.logits(history, batch.owners, candidates.unflatten(0, batch.candidates.shape))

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
            scores = [self(Batch(batch.history, batch.owners, block)) for block in blocks]
            logits[rows] = torch.cat(scores, dim=1).numpy(force=True)
        return logits


class Head(nn.Module):
    """A ReLU network from [B, C, dim] features, side by side, to [B, C] logits."""

    def __init__(self, inputs: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = relu_network(inputs, *hidden, 1)

    def forward(self, *features: Tensor) -> Tensor:
        joined = torch.cat(torch.broadcast_tensors(*features), dim=2)
        return self.layers(joined.flatten(0, 1)).view(joined.shape[:2])
