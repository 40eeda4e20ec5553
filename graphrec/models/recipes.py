"""The base classes of recipes. A recipe holds a model's or embedding's settings and builds it.

This module does not import torch, so that `embed` and the graph retrievers can run without it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.errors import GraphrecError
from graphrec.models.training_data import TrainingData
from graphrec.recall.arrays import Arrays
from graphrec.recall.retriever import Retriever
from graphrec.settings import Settings

if TYPE_CHECKING:
    from graphrec.graph.network import Network
    from graphrec.nn.embedding import ItemEmbedding

DEFAULT_DIM = 32
AUC, NDCG = "auc", "ndcg@10"  # the metrics of rankers and of retrievers

Space = dict[str, Any]


def between(low: float, high: float, *, log: bool = True) -> dict[str, Any]:
    """Return a range for a search `Space`, sampled on a log scale unless `log` is False."""
    return {"low": low, "high": high, "log": log}


def rarity(log: Interactions, count: float | None) -> np.ndarray:
    """Return min(1, count / the item's events) for each item, or all ones if `count` is None."""
    return count / np.maximum(log.item_counts, count) if count else np.ones(len(log.items))


class Recipe(Settings):
    """The base of all recipes. A subclass's fields are its settings."""

    def space(self) -> Space:
        """Return what `tune` tries by default: a list of choices or a range for each dotted key.

        Example:
            >>> def space(self):
            ...     return {"embedding.dim": [8, 16, 32], "embedding.l2": between(2, 64)}
        """
        return {}


class ModelRecipe(Recipe):
    """A model's settings. Fitting it gives named arrays, and `open` answers from those alone.

    Attributes:
        fitter: the class that fits it, or that class's import path. It is called with the
            `TrainingData` and the `RunState`. A subclass of a trainer can bring another loss.
        metric: what it is validated and compared by.
        needs_validation: whether `train` must hold events out to choose its number of epochs.
    """

    fitter: ClassVar[Any] = "graphrec.training.fitting:CountingFitter"
    metric: ClassVar[str] = NDCG
    takes_embedding: ClassVar[bool] = False
    needs_validation: ClassVar[bool] = False
    # The model's own defaults for these groups of settings.
    embedding_settings: ClassVar[Mapping[str, Any]] = {}
    training: ClassVar[Mapping[str, Any]] = {}

    @property
    def learns(self) -> bool:
        """Whether any part of it is trained, rather than counted."""
        return self.takes_embedding

    def part_configs(self, config: Config) -> dict[str, Config]:
        """Return the config of each sub-model by name, for a model such as a pipeline."""
        return {}

    def min_bytes(self, log: Interactions) -> int:
        """Estimate, on the low side, the memory of what it counts. Embeddings are left out."""
        return 0

    def open(self, arrays: Arrays, device: str) -> Retriever:
        """Return the fitted model as a `Retriever`.

        Args:
            arrays: the named arrays that fitting gave.
            device: where any network runs: "auto", "cpu", "cuda" or "cuda:N".
        """
        raise NotImplementedError


class RetrieverRecipe(ModelRecipe):
    """The settings of a retriever. One with no training loop implements `count` and `open`.

    Example:
        >>> from graphrec.recall.popularity import Popular
        >>> class PopularRecipe(RetrieverRecipe):
        ...     def count(self, data):
        ...         return {"counts": data.popularity}
        ...
        ...     def open(self, arrays, device):
        ...         return Popular(arrays["counts"])
    """

    def count(self, data: TrainingData) -> Arrays:
        """Fit the model on `data`, and return the named arrays that are saved for `open`."""
        raise NotImplementedError


class EmbeddingRecipe(Recipe):
    """The settings of an item embedding that trains with a model. A subclass implements `build`.

    Example:
        >>> from graphrec.nn.embedding import PlainEmbedding
        >>> class Table(EmbeddingRecipe):
        ...     dim: int = 32
        ...
        ...     def build(self, data):
        ...         return PlainEmbedding(len(data.log.items), self.dim, sparse=True)
    """

    tables: ClassVar[int] = 1  # its trained [items, dim] tables, for the memory estimate

    @classmethod
    def graph_settings(cls, in_ranker: bool) -> Mapping[str, Any]:
        """Return its own defaults for `graph.*`, for use in a ranker or else in a retriever."""
        return {}

    def build(self, data: TrainingData) -> "ItemEmbedding":
        """Return an `ItemEmbedding` with a vector for each of `data.log.items`."""
        raise NotImplementedError

    def check(self, log: Interactions) -> None:
        """Raise early if `build` would fail on this log, before other runs spend their time."""

    def reads_graph(self) -> bool:
        """Whether `graph.window` and `graph.k` can matter to it."""
        return True

    def leaks_held_out(self, log: Interactions, train: Interactions) -> bool:
        """Whether its initial vectors leak held-out events: those in `log` but not in `train`."""
        return False

    def files(self) -> list[Path]:
        """The files that it reads. When one changes, `compare` repeats its runs."""
        return [value.expanduser() for _, value in self if isinstance(value, Path)]


class Penalised(EmbeddingRecipe):
    """An embedding with an L2 penalty that is scaled down for frequent items.

    Args:
        l2: λ, the strength of the penalty.
        l2_count: a frequent item is in more batches, so its λ is multiplied by min(1, l2_count /
            its events).
        frequent: an item with more events than this needs no regularising, so its λ is also
            multiplied by min(1, frequent / its events).
    """

    l2: NonNegativeFloat = 8.0
    l2_count: PositiveFloat | None = 5
    frequent: PositiveFloat | None = None

    def space(self) -> Space:
        return {"embedding.l2": between(2, 64), "embedding.l2_count": between(1, 20)}

    def options(self, data: TrainingData) -> dict[str, Any]:
        """Return the keyword arguments that give an `ItemEmbedding` this penalty."""
        scale = rarity(data.log, self.l2_count) * rarity(data.log, self.frequent)
        return {"l2": self.l2, "l2_scale": scale, "sparse": True}


class Pretrained(Penalised):
    """Vectors learned before the model trains. A subclass implements `item_vectors`.

    The model fine-tunes them, with the penalty on how far they move.

    Args:
        freeze: keep the vectors fixed instead.
        norm: the vectors are first centred, and all scaled by one factor to a mean squared length
            of `norm`², so that one learning rate suits any source.

    Example:
        >>> from scipy.sparse.linalg import svds
        >>> class SVD(Pretrained):
        ...     dim: int = 16
        ...
        ...     def item_vectors(self, data):
        ...         return svds(data.graph.to_scipy(), self.dim, random_state=data.config.seed)[0]
    """

    freeze: bool = False
    norm: PositiveFloat = 0.5

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        """Return [items, dim] vectors for `data.log.items`, with NaN for an item that has none."""
        raise NotImplementedError

    def node_vectors(self, network: "Network", seed: int) -> np.ndarray:
        """Return [nodes, dim] vectors for `network.nodes`, if the method needs only a graph."""
        raise GraphrecError("this method learns from a log; a graph needs one such as node2vec")

    def checked(self, vectors: np.ndarray, rows: int) -> np.ndarray:
        """Return the vectors as float32, or raise if they are not [rows, dim]."""
        vectors = np.asarray(vectors, np.float32)
        if vectors.ndim != 2 or len(vectors) != rows:
            name = type(self).__name__
            raise GraphrecError(f"{name} gave vectors of shape {vectors.shape}, not ({rows}, dim)")
        return vectors

    def build(self, data: TrainingData) -> "ItemEmbedding":
        import torch

        from graphrec.nn.embedding import FineTunedEmbedding, FrozenEmbedding

        table = torch.from_numpy(self._standardised(data)).float()
        if self.freeze:
            return FrozenEmbedding(table)
        return FineTunedEmbedding(table, **self.options(data))

    def _standardised(self, data: TrainingData) -> np.ndarray:
        """Return the item vectors centred and scaled to `norm`, with zeros for missing ones."""
        own = self.model_dump_json(exclude=set(Pretrained.model_fields))
        key = f"pretrained {data.config.embedding.name} {own}"
        vectors = data.once(key, lambda: self.item_vectors(data))
        vectors = self.checked(vectors, len(data.log.items))
        vectors = vectors - np.nanmean(vectors, axis=0, dtype=np.float64).astype(np.float32)
        length = np.sqrt(np.nanmean(np.square(vectors).sum(1)))
        return np.nan_to_num(vectors * (self.norm / (length or 1)))
