"""Siamese pretraining, the Res-embedding paper's third baseline."""

from typing import Literal

import numpy as np

from graphrec.data.outcomes import damped
from graphrec.data.ragged import Ragged
from graphrec.graph.network import Network
from graphrec.models.recipes import Pretrained, Space, TrainingData
from graphrec_plugins.skipgram.corpus import SequenceCorpus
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

    def reads_graph(self) -> bool:
        return False

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        log, weights = data.log, data.log.positives.weight
        corpus = SequenceCorpus(log.sequences, len(log.items), data.config.seed, weights=weights)
        return self._vectors(corpus)

    def node_vectors(self, network: Network, seed: int) -> np.ndarray:
        """Each edge is one co-occurrence, whose weight is damped as an event's is."""
        self.refuse_unused(window="on a graph, where each edge is one pair")
        ends = np.column_stack(network.adjacency.nonzero())
        weights = damped(network.adjacency[ends[:, 0], ends[:, 1]]).repeat(2)
        pairs = SequenceCorpus(Ragged.from_matrix(ends), len(network.nodes), seed, weights=weights)
        return self._vectors(pairs)

    def _vectors(self, corpus: SequenceCorpus) -> np.ndarray:
        return self.fit(corpus, self.window, corpus.seed, shrink=False, tied=True).learned()
