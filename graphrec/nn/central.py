"""The paper's three forms of g(Z), as bipartite PyG layers.

Each is called as `layer((sources, targets), edge_index, edge_weight)`, where an edge j → i says
that j is in N(i).
"""

import numpy as np
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax

from graphrec.graph.interest_graph import InterestGraph
from graphrec.nn.sparse import pair_dots, weighted_sums

Pair = tuple[Tensor, Tensor]


class CentralLayer(MessagePassing):
    """A weighted sum of each item's neighbours. `dim` is for subclasses that have parameters."""

    SUPPORTS_FUSED_EDGE_INDEX = True

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(aggr="sum")

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """Keep PyG's generic `propagate`. It would generate one in TMPDIR and leave it there."""

    def edge_weights(self, graph: InterestGraph) -> np.ndarray:
        """What the layer is given as `edge_weight`, worked out once from the whole graph."""
        return graph.weights

    def forward(self, x: Pair, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
        return self.propagate(edge_index, x=x, edge_weight=edge_weight)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight[:, None] * x_j

    def message_and_aggregate(self, edge_index: EdgeIndex, x: Pair, edge_weight: Tensor) -> Tensor:
        neighbours, items = edge_index.as_tensor()
        return weighted_sums(x[0], neighbours, edge_weight, items, len(x[1]))


class MeanCentral(CentralLayer):
    """g[i, j] = 1 / |N(i)|."""

    def edge_weights(self, graph: InterestGraph) -> np.ndarray:
        return 1 / graph.neighbours.lengths[graph.neighbours.owners()]


class GCNCentral(CentralLayer):
    """g[i, j] = Z[i, j] / sqrt(D[i]·D[j]), with D the row sums of Z and no identity added."""

    def edge_weights(self, graph: InterestGraph) -> np.ndarray:
        items, neighbours = graph.neighbours.owners(), graph.neighbours.values
        degrees = np.bincount(items, graph.weights, minlength=graph.num_nodes)
        scales = np.sqrt(degrees[items] * degrees[neighbours])
        # In a graph from elsewhere a neighbour may have an empty row; like PyG, give it no weight.
        return np.divide(graph.weights, scales, out=np.zeros(len(scales)), where=scales > 0)


class AttentionCentral(CentralLayer):
    """g[i, j] = softmax over N(i) of C[i]·C[j]."""

    def forward(self, x: Pair, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        ends = edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index
        neighbours, items = ends
        affinities = pair_dots(x[0], neighbours, x[1], items)
        return super().forward(x, edge_index, softmax(affinities, items, num_nodes=len(x[1])))
