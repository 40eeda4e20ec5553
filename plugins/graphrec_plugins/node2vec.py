"""node2vec (Grover and Leskovec, KDD 2016): skip-gram on biased random walks."""

from typing import Annotated, ClassVar, Literal

import numpy as np
import scipy.sparse
from pydantic import Field, PositiveInt

from graphrec.data.interactions import Interactions
from graphrec.errors import GraphrecError
from graphrec.graph.network import Network, symmetrised
from graphrec.models.recipes import Pretrained, Space, TrainingData, between
from graphrec_plugins.skipgram.trainer import NOTHING_TO_LEARN, SkipGram, Window
from graphrec_plugins.walks import Walks

Bias = Annotated[float, Field(ge=1e-12, le=1e12)]


class Node2Vec(SkipGram, Pretrained):
    """Item vectors from skip-gram on random walks over a graph. p = q = 1 is DeepWalk.

    Attributes:
        p: the return parameter. A low one makes a walk step back.
        q: the in-out parameter. A low one makes a walk move away.
        walks: how many walks start at each node.
        length: how many nodes a walk has.
        window: pair only nodes this close in a walk.
        graph: walk on the interest graph, or on the bipartite graph of users and items.
    """

    min_epochs: ClassVar[int] = 1  # the rounds of walks already repeat the graph
    p: Bias = 1.0
    q: Bias = 1.0
    walks: PositiveInt = 10
    length: Annotated[int, Field(ge=2, le=1_000_000)] = 80
    window: Window = 10
    graph: Literal["interest", "user-item"] = "interest"

    def space(self) -> Space:
        biases = {"embedding.p": between(0.25, 4), "embedding.q": between(0.25, 4)}
        return super().space() | (biases if self.length > 2 else {})

    def unused_settings(self) -> dict[str, str]:
        biases = dict.fromkeys(("p", "q"), "on walks of one step") if self.length == 2 else {}
        return super().unused_settings() | biases

    def reads_graph(self) -> bool:
        return self.graph == "interest"

    def item_vectors(self, data: TrainingData) -> np.ndarray:
        log, seed = data.log, data.config.seed
        if self.graph == "interest":
            return self._vectors(symmetrised(data.graph.to_scipy()), seed)[: len(log.items)]
        # An item that shares no user with another item would see only users, so it gets NaN.
        sets = log.item_sets
        co_occurs = np.isin(np.arange(len(log.items)), sets.values[sets.lengths[sets.owners()] > 1])
        if not co_occurs.any():
            raise GraphrecError(NOTHING_TO_LEARN)
        adjacency = symmetrised(_users_to_items(log, data.config.graph.half_life))
        vectors = self._vectors(adjacency, seed)[: len(log.items)]
        return np.where(co_occurs[:, None], vectors, np.float32("nan"))

    def node_vectors(self, network: Network, seed: int) -> np.ndarray:
        self.refuse_unused(graph="on a graph that is given")
        return self._vectors(network.adjacency, seed)

    def _vectors(self, adjacency: scipy.sparse.csr_array, seed: int) -> np.ndarray:
        walks = Walks(adjacency, self.walks, self.length, self.p, self.q, seed, self.threads)
        return self.fit(walks, self.window, seed).centred(with_outputs=True)


def _users_to_items(log: Interactions, half_life: float | None) -> scipy.sparse.csr_array:
    """Build the user-to-item adjacency matrix, whose nodes are the items and then the users.

    An edge's weight is the sum of its events' weights.
    """
    ends = (log.sequences.owners() + len(log.items), log.sequences.values)
    size = len(log.items) + len(log.users)
    edge_weights = log.edge_weights(half_life)
    weights = np.ones(len(log), np.float32) if edge_weights is None else edge_weights
    return scipy.sparse.csr_array((weights, ends), shape=(size, size))
