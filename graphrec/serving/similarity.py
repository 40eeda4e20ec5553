"""Items near other items: by cosine, or in a model without vectors by edge weight."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from graphrec.config import IndexSettings
from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.spectral import unit
from graphrec.recall.filters import ItemFilter
from graphrec.recall.retriever import Retriever

if TYPE_CHECKING:
    from graphrec.recall.index import ExactIndex

_SAMPLED_ITEMS = 500


class Similarity:
    def __init__(self, model: Retriever, edges: CsrMatrix, settings: IndexSettings) -> None:
        self.model, self.edges, self.settings = model.core, edges, settings

    def nearest(self, items: np.ndarray, k: int, in_bulk: bool = False) -> CsrMatrix:
        """Return a row of up to k nearest other items for each of [B] item indices.

        `in_bulk` searches `bulk_index`, which is worth building only for many queries.
        """
        others = _excluding(items)
        if self.model.vectors is None:
            return others.best(self.edges.rows(items), k)
        index = self.bulk_index if in_bulk else self._index
        return index.search(index.vectors[items], min(k, len(index.vectors)), others)

    @cached_property
    def bulk_index(self) -> "ExactIndex":
        """The index for many queries: the model's own, or else one built from its settings."""
        from graphrec.recall.index import build_index

        if self._index is self.model.index:
            return self._index
        vectors = self._index.vectors
        sample = np.arange(0, len(vectors), 1 + len(vectors) // _SAMPLED_ITEMS)
        return build_index(vectors, self.settings, vectors[sample], _excluding(sample))

    @cached_property
    def _index(self) -> "ExactIndex":
        from graphrec.recall.index import ExactIndex  # it needs torch

        assert self.model.vectors is not None
        return self.model.index or ExactIndex(unit(self.model.vectors))


def _excluding(items: np.ndarray) -> ItemFilter:
    """Return a filter that excludes `items[i]` from row i, so that no item is its own neighbour."""
    return ItemFilter(Ragged.from_matrix(items.astype(np.int32)[:, None]))
