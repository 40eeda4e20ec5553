"""What the learned retrievers share: a history becomes a vector, and items near it are returned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from graphrec import row_kernels
from graphrec.config import HistoryLength
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged, ranges
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.spectral import unit
from graphrec.models.recipes import RetrieverRecipe, Space, between
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.layers.dropout import Dropout
from graphrec.nn.layers.features import Bags
from graphrec.nn.layers.sampled_softmax import MAX_LOGIT
from graphrec.nn.sparse import mean_weights, weighted_sums
from graphrec.nn.weights import restore_network
from graphrec.recall.arrays import Arrays, under
from graphrec.recall.filters import ItemFilter
from graphrec.recall.index import ExactIndex, open_index
from graphrec.recall.retriever import Retriever, Scores

_COMPARED_EVENTS = 10


class EncoderRecipe(RetrieverRecipe):
    """The settings of a learned two-tower retriever. A subclass implements `build`.

    Args:
        max_history: how many of a history's latest events are read.
        temperature: divides the cosines in the sampled softmax loss.
        dropout: the dropout rate within the encoder, and on its input.

    Example:
        >>> class MeanRecipe(EncoderRecipe):
        ...     def build(self, embedding):
        ...         return Mean(embedding, self)  # see `Encoder`
    """

    fitter: ClassVar[Any] = "graphrec.training.encoders:EncoderTrainer"
    takes_embedding: ClassVar[bool] = True
    needs_validation: ClassVar[bool] = True
    embedding_settings: ClassVar[Mapping[str, Any]] = {"dim": 128, "dropout": 0}
    training: ClassVar[Mapping[str, Any]] = {
        "learning_rate": 2e-3,
        "negatives": 1024,
        "averaging": 0.5,
    }

    max_history: HistoryLength = 50
    temperature: Annotated[float, Field(ge=1 / MAX_LOGIT)] = 0.09
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1

    def space(self) -> Space:
        return {
            "embedding.dim": [64, 128, 256],
            "training.learning_rate": between(5e-4, 5e-3),
            "model.temperature": between(0.05, 0.15),
            "model.dropout": between(0, 0.4, log=False),
        }

    def build(self, embedding: ItemEmbedding) -> "Encoder":
        """Return an untrained `Encoder` on this item embedding."""
        raise NotImplementedError

    def open(self, arrays: Arrays, device: str) -> "NearestItems":
        vectors = arrays["vectors"]
        encoder = restore_network(vectors, self.build, under("weights", arrays), device)
        return NearestItems(encoder, open_index(vectors, under("index", arrays)))


@dataclass(frozen=True, eq=False)
class Lookback:
    """A causal mask as index pairs: an output reads its own event and the earlier ones.

    The histories of a batch are concatenated without padding, and no pair crosses between two.

    Attributes:
        own: [outputs] the event at which each output is computed.
        outputs: [pairs] the output of each pair.
        events: [pairs] the event that the output reads.
        ages: [pairs] how many positions that event is before the output's own.
        at_every_event: if only last events have outputs, a function that builds the `Lookback` with
            an output at every event, which the layers below the last need.
    """

    own: Tensor
    outputs: Tensor
    events: Tensor
    ages: Tensor
    at_every_event: "Callable[[], Lookback] | None" = None

    @classmethod
    def of(cls, histories: Ragged, device: torch.device, *, last_only: bool) -> "Lookback":
        """Put an output at every event or, with `last_only`, at the end of each history."""
        own, depths = np.arange(len(histories.values)), histories.positions() + 1
        if last_only:
            own, depths = histories.offsets[1:] - 1, histories.lengths
        outputs, ages = np.repeat(np.arange(len(own)), depths), ranges(0 * depths, depths)
        arrays = (own, outputs, own[outputs] - ages, ages)
        every = partial(cls.of, histories, device, last_only=False) if last_only else None
        lookback = cls(*(torch.from_numpy(array).to(device) for array in arrays))  # type: ignore[arg-type]
        return replace(lookback, at_every_event=every)

    def __len__(self) -> int:
        return len(self.own)

    def means(self, x: Tensor) -> Tensor:
        """Average the [events, dim] rows that each output reads, giving [outputs, dim]."""
        shares = mean_weights(self.outputs, len(self), x.dtype)
        return weighted_sums(x, self.events, shares, self.outputs, len(self))


class Encoder(nn.Module):
    """The user tower of a retriever. An item's score is its cosine with the tower's output.

    A subclass implements `encode`.

    Args:
        embedding: the item embedding, which is the item tower.
        recipe: the model's settings.

    Example:
        >>> class Mean(Encoder):
        ...     def encode(self, x, wanted):
        ...         return wanted.means(x)
    """

    interests = 1  # how many vectors `queries` gives for a history

    def __init__(self, embedding: ItemEmbedding, recipe: EncoderRecipe) -> None:
        super().__init__()
        self.embedding, self.dropout = embedding, Dropout(recipe.dropout)
        self.max_history, self.temperature = recipe.max_history, recipe.temperature

    def encode(self, x: Tensor, wanted: Lookback) -> Tensor:
        """Compute user vectors from histories.

        Args:
            x: [events, dim] unit vectors of the concatenated histories' items, after dropout.
            wanted: the outputs to compute, and the events that each may read.

        Returns:
            [outputs, dim] vectors, which need not have unit length.
        """
        raise NotImplementedError

    def forward(self, x: Tensor, wanted: Lookback) -> Tensor:
        """Return the [outputs, dim] user vectors of `encode`, scaled to unit length."""
        return F.normalize(self.encode(self.dropout(x), wanted))

    def add_context(self, users: Tensor, context: Bags) -> Tensor:
        """Add user and context features to [B, interests, dim] unit vectors, and renormalise."""
        if self.embedding.context is None:
            return users
        shifts = self.embedding.context.pooled(context, len(users))
        return F.normalize(users + shifts[:, None], dim=2)

    def queries(self, x: Tensor, histories: Ragged) -> Tensor:
        """Return [B, interests, dim] search vectors. An item scores by the nearest of them."""
        return self(x, Lookback.of(histories, x.device, last_only=True))[:, None]


class NearestItems(Retriever):
    """A fitted encoder as a retriever: it searches an index for the items nearest a user."""

    index: ExactIndex
    vectors: np.ndarray

    def __init__(self, encoder: Encoder, index: ExactIndex) -> None:
        self.encoder, self.index, self.vectors = encoder, index, index.vectors
        self.max_history, self.device = encoder.max_history, next(encoder.parameters()).device

    @torch.no_grad()
    def scores(self, query: Query) -> "_Cosines":
        context, histories = query.context, query.histories.latest(self.max_history)
        non_empty = histories.lengths > 0
        x = torch.from_numpy(self.vectors[histories.values]).to(self.device)
        with_events = Ragged.from_lengths(histories.values, histories.lengths[non_empty])
        found = self.encoder.queries(x, with_events)
        if context is not None:
            found = self.encoder.add_context(found, Bags.of(context[non_empty], self.device))
        queries = np.zeros((found.shape[1], len(histories), found.shape[2]), np.float32)
        queries[:, non_empty] = found.transpose(0, 1).numpy(force=True)
        return _Cosines(self.index, histories, queries)

    def user_vectors(self, query: Query) -> np.ndarray:
        return unit(self.scores(query).queries.sum(0))


@dataclass(frozen=True, eq=False)
class _Cosines(Scores):
    index: ExactIndex
    histories: Ragged
    queries: np.ndarray  # [interests, histories, dim]

    def best(self, k: int, eligible: ItemFilter) -> CsrMatrix:
        found = [self.index.search(each, k, eligible) for each in self.queries]
        if len(found) == 1:
            return found[0]
        return self.best_among(CsrMatrix.joined(*found).sum_duplicates().items, k)

    def at(self, candidates: Ragged) -> np.ndarray:
        return self._dots(self.queries, candidates).max(0)

    def features(self, candidates: Ragged) -> list[np.ndarray]:
        """Return the score, and four cosines with the history's latest items.

        They are the cosine with the last item, with the one before it, the maximum and the mean.
        """
        latest = self.histories.latest(_COMPARED_EVENTS)
        recent = np.zeros((_COMPARED_EVENTS, *self.queries.shape[1:]), np.float32)
        recent[latest.ages(), latest.owners()] = self.index.vectors[latest.values]
        cosines = self._dots(recent, candidates)
        counts = np.repeat(latest.lengths.clip(1), candidates.lengths).astype(np.float32)
        return [self.at(candidates), *cosines[:2], cosines.max(0), cosines.sum(0) / counts]

    def _dots(self, queries: np.ndarray, candidates: Ragged) -> np.ndarray:
        """Return the [n, candidates] dot products with [n, B, dim] queries; 0 if `UNKNOWN`."""
        owners, items = candidates.owners().astype(np.int64), candidates.values.astype(np.int64)
        vectors, rows = self.index.vectors, np.maximum(items, 0)
        dots = np.stack([row_kernels.pair_dots(each, owners, vectors, rows) for each in queries])
        return dots * (items != UNKNOWN)
