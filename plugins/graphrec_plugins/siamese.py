"""Siamese pretraining, the Res-embedding paper's third baseline."""

from typing import Literal

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.graph.network import Network
from graphrec.models.recipes import Pretrained, Space, TrainingData
from graphrec_plugins.skipgram.corpus import Histories
from graphrec_plugins.skipgram.trainer import SkipGram, Window


class Siamese(SkipGram, Pretrained):
    """Both items of a pair go through one table, and σ of their dot product says if they co-occur.

    So co-occurring items are pulled together, and random pairs are pushed apart.
    """

    window: Window = 5
    hierarchical: Literal[False] = False  # a tree's nodes are not items
    cbow: Literal[False] = False

    def space(self) -> Space:
        return super().space() | {"embedding.window": [2, 5, 10]}

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        return self._vectors(data.log.sequences, len(data.log.items), data.config.seed)

    def node_vectors(self, network: Network, seed: int) -> np.ndarray:
        """Each edge is one co-occurrence, whatever its weight."""
        ends = np.column_stack(network.adjacency.nonzero())
        return self._vectors(
            Ragged(ends.ravel(), np.arange(0, ends.size + 1, 2)), len(network.nodes), seed
        )

    def _vectors(self, sequences: Ragged, num_items: int, seed: int) -> np.ndarray:
        corpus = Histories(sequences, num_items, seed)
        return self.fit(corpus, self.window, seed, shrink=False, tied=True).vectors
