"""The interfaces of recipes. They import no torch, which `embed` and graph retrievers skip."""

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
    return {"low": low, "high": high, "log": log}


def rarity(log: Interactions, count: float | None) -> np.ndarray:
    """For each item, min(1, count / its events)."""
    return count / np.maximum(log.item_counts, count) if count else np.ones(len(log.items))


class Recipe(Settings):
    def space(self) -> Space:
        """What a search tries by default: for dotted keys, a list of choices or a range."""
        return {}


class ModelRecipe(Recipe):
    """A model's settings. Fitting it gives named arrays, and `open` answers from those alone.

    Attributes:
        fitter: the class that fits it, or that class's import path. It is called with the
            `TrainingData` and the `RunState`. A subclass of a trainer can bring another loss.
        metric: what it is validated and compared by.
        needs_validation: whether `train` must hold events out to choose its number of epochs.
    """

    fitter: ClassVar[Any] = "graphrec.training.fitting:Counter"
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
        """The configs of the models that it is made of, by name."""
        return {}

    def least_bytes(self, log: Interactions) -> int:
        """Of what it counts from the log, besides any embedding."""
        return 0

    def open(self, arrays: Arrays, device: str) -> Retriever:
        raise NotImplementedError


class RetrieverRecipe(ModelRecipe):
    def count(self, data: TrainingData) -> Arrays:
        """All the fitting that needs no training loop."""
        raise NotImplementedError


class EmbeddingRecipe(Recipe):
    tables: ClassVar[int] = 1  # that have a row for each item

    @classmethod
    def graph_settings(cls, in_ranker: bool) -> Mapping[str, Any]:
        """Its own defaults for `graph.*`."""
        return {}

    def build(self, data: TrainingData) -> "ItemEmbedding":
        raise NotImplementedError

    def check(self, log: Interactions) -> None:
        """Refuse now what would fail in `build`, before other runs have taken their time."""

    def reads_graph(self) -> bool:
        """Whether `graph.window` and `graph.k` can matter to it."""
        return True

    def has_seen(self, log: Interactions, train: Interactions) -> bool:
        """Whether it starts from vectors that know events of the `log` which `train` lacks."""
        return False

    def files(self) -> list[Path]:
        """The files that it reads. When one changes, `compare` repeats its runs."""
        return [value.expanduser() for _, value in self if isinstance(value, Path)]


class Penalised(EmbeddingRecipe):
    """A frequent item is in more batches, so it pays only min(1, l2_count / its events) of λ.

    One with over `frequent` events needs no regularising, and pays less again.
    """

    l2: NonNegativeFloat = 8.0
    l2_count: PositiveFloat | None = 5
    frequent: PositiveFloat | None = None

    def space(self) -> Space:
        return {"embedding.l2": between(2, 64), "embedding.l2_count": between(1, 20)}

    def options(self, data: TrainingData) -> dict[str, Any]:
        """The keyword arguments of `ItemEmbedding`."""
        scale = rarity(data.log, self.l2_count) * rarity(data.log, self.frequent)
        return {"l2": self.l2, "l2_scale": scale, "sparse": True}


class Pretrained(Penalised):
    """Vectors learned before the model, which then fine-tunes them unless they are frozen.

    The penalty is on how far fine-tuning moves them. They are first centred, and all scaled by one
    factor to a mean squared length of `norm`², so that a learning rate suits any source.
    """

    freeze: bool = False
    norm: PositiveFloat = 0.5

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        """[items, dim], with NaN for an item that has no vector."""
        raise NotImplementedError

    def node_vectors(self, network: "Network", seed: int) -> np.ndarray:
        """[nodes, dim], for a method that can embed a bare graph."""
        raise GraphrecError("this method learns from a log; a graph needs one such as node2vec")

    def checked(self, vectors: np.ndarray, rows: int) -> np.ndarray:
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
        own = self.model_dump_json(exclude=set(Pretrained.model_fields))
        vectors = data.once(
            f"pretrained {data.config.embedding.name} {own}", lambda: self.item_vectors(data)
        )
        vectors = self.checked(vectors, len(data.log.items))
        vectors = vectors - np.nanmean(vectors, axis=0, dtype=np.float64).astype(np.float32)
        length = np.sqrt(np.nanmean(np.square(vectors).sum(1)))
        return np.nan_to_num(vectors * (self.norm / (length or 1)))
