"""What every ranker shares."""

from itertools import pairwise

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from graphrec.data.batch import Batch
from graphrec.data.examples import Examples
from graphrec.data.vocabulary import UNKNOWN
from graphrec.nn.embedding import ItemEmbedding
from graphrec.settings import Settings

_CANDIDATES_PER_CALL = 4096  # keeps a prediction's tensors in cache


class RankerRecipe(Settings):
    hidden: tuple[PositiveInt, ...] = (200, 80)
    max_history: PositiveInt = 50

    def build(self, embedding: ItemEmbedding) -> "Ranker":
        raise NotImplementedError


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
        widths = (inputs, *hidden)
        self.hidden = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))
        self.output = nn.Linear(widths[-1], 1)

    def forward(self, *features: Tensor) -> Tensor:
        joined = torch.cat(torch.broadcast_tensors(*features), dim=2)
        x = joined.flatten(0, 1)
        for layer in self.hidden:
            x = layer(x).relu_()
        return self.output(x).view(joined.shape[:2])
