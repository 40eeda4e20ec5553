"""node2vec (Grover and Leskovec, KDD 2016): skip-gram on biased random walks."""

from typing import Annotated, ClassVar, Literal

import numpy as np
import scipy.sparse
from pydantic import Field, PositiveInt

from graphrec.data.interactions import Interactions
from graphrec.graph.network import Network, both_ways
from graphrec.models.recipes import Pretrained, Space, TrainingData, between
from graphrec_plugins.skipgram.trainer import SkipGram, Window
from graphrec_plugins.walks import Walks

Bias = Annotated[float, Field(ge=1e-12, le=1e12)]


class Node2Vec(SkipGram, Pretrained):
    """A low p makes a walk step back, and a low q makes it move away. p = q = 1 is DeepWalk."""

    min_epochs: ClassVar[int] = 1  # the rounds of walks already repeat the graph
    p: Bias = 1.0
    q: Bias = 1.0
    walks: PositiveInt = 10
    length: Annotated[int, Field(ge=2, le=1_000_000)] = 80
    window: Window = 10
    graph: Literal["interest", "user-item"] = "interest"

    def space(self) -> Space:
        return super().space() | {"embedding.p": between(0.25, 4), "embedding.q": between(0.25, 4)}

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        one_way = data.graph.to_scipy() if self.graph == "interest" else _users_to_items(data.log)
        return self._vectors(both_ways(one_way), data.config.seed)[: len(data.log.items)]

    def node_vectors(self, network: Network, seed: int) -> np.ndarray:
        return self._vectors(network.adjacency, seed)

    def _vectors(self, adjacency: scipy.sparse.csr_array, seed: int) -> np.ndarray:
        walks = Walks(adjacency, self.walks, self.length, self.p, self.q, seed, self.threads)
        return self.fit(walks, self.window, seed).centred(with_outputs=True)


def _users_to_items(log: Interactions) -> scipy.sparse.csr_array:
    """Nodes are the items and then the users. A weight is a number of events."""
    ends = (log.sequences.owners() + len(log.items), log.sequences.values)
    size = len(log.items) + len(log.users)
    return scipy.sparse.csr_array((np.ones(len(log), np.float32), ends), shape=(size, size))
