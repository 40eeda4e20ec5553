"""The item interest graph Z."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, item_sequences
from graphrec.errors import GraphrecError
from graphrec.graph.cooccurrence import reach_of, strongest_neighbours
from graphrec.graph.csr import CsrMatrix

if TYPE_CHECKING:
    import networkx
    import scipy.sparse
    from torch_geometric.data import Data


@dataclass(frozen=True, eq=False, repr=False)
class InterestGraph:
    """Z[i, j] counts how often item j came within a window of item i; a row keeps its top k.

    `neighbours[i]` is N(i), and `weights` holds Z[i, j] in the same order. The first `num_items`
    nodes are items; any others, such as attributes, only serve as neighbours.
    """

    edges: CsrMatrix
    num_items: int

    @classmethod
    def from_sequences(
        cls,
        sequences: Iterable[Any] | Ragged,
        num_items: int | None = None,
        window: int = 2,
        k: int = 8,
        *,
        seed: int = 0,
        padding_idx: int | None = None,
    ) -> "InterestGraph":
        """From each user's item indices in time order. `padding_idx` is skipped where it stands."""
        sequences, num_items = item_sequences(sequences, num_items, padding_idx)
        return cls._count(sequences, window, k, np.arange(num_items, dtype=np.uint64), seed)

    @classmethod
    def from_log(
        cls,
        log: Interactions,
        window: int = 2,
        k: int = 8,
        *,
        seed: int = 0,
        half_life: float | None = None,
        rows: np.ndarray | None = None,
    ) -> "InterestGraph":
        """Ties break by the raw ids, so the graph is the same however items are numbered.

        An event counts half as much for each `half_life` days of its age. Given the mask `rows`,
        only those items get neighbours.
        """
        return cls._count(
            log.sequences, window, k, log.items.hashes(), seed, log.edge_weights(half_life), rows
        )

    @classmethod
    def _count(
        cls,
        sequences: Ragged,
        window: int,
        k: int,
        keys: np.ndarray,
        seed: int,
        weights: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> "InterestGraph":
        flat = np.ones((2, reach_of(sequences, window, k)))
        return cls(
            strongest_neighbours(sequences, flat, k, keys, seed, edge_weights=weights, rows=rows),
            num_items=len(keys),
        )

    @classmethod
    def from_scipy(cls, matrix: Any, num_items: int | None = None) -> "InterestGraph":
        """Take a square matrix as Z, without pruning it."""
        import scipy.sparse

        rows = scipy.sparse.csr_array(matrix, dtype=np.float32, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        num_nodes = rows.shape[0]
        num_items = num_nodes if num_items is None else num_items
        if rows.shape != (num_nodes, num_nodes) or num_items > num_nodes:
            raise GraphrecError(f"Z must be square with a row for each item, not {rows.shape}")
        if not (np.isfinite(rows.data) & (rows.data > 0)).all():
            raise GraphrecError("edge weights must be positive and finite")
        neighbours = Ragged(rows.indices.astype(np.int32), rows.indptr.astype(np.int64))
        return cls(CsrMatrix(neighbours, rows.data), num_items)

    def to_scipy(self) -> "scipy.sparse.csr_array":
        import scipy.sparse

        parts = (self.weights, self.neighbours.values, self.neighbours.offsets)
        return scipy.sparse.csr_array(parts, shape=(self.num_nodes,) * 2).sorted_indices()

    @classmethod
    def from_pyg(cls, data: "Data", num_items: int | None = None) -> "InterestGraph":
        """An edge j → i makes j a neighbour of i, since PyG's messages flow along edges."""
        import scipy.sparse

        sources, targets = data.edge_index.numpy(force=True)
        weighted = data.edge_weight is not None
        weights = data.edge_weight.numpy(force=True) if weighted else np.ones(len(sources))
        matrix = scipy.sparse.coo_array((weights, (targets, sources)), shape=(data.num_nodes,) * 2)
        return cls.from_scipy(matrix, num_items)

    def to_pyg(self) -> "Data":
        import torch
        from torch_geometric.data import Data

        ends = np.stack([self.neighbours.values, self.neighbours.owners()], dtype=np.int64)
        weights = torch.tensor(self.weights)
        return Data(edge_index=torch.tensor(ends), edge_weight=weights, num_nodes=self.num_nodes)

    @classmethod
    def from_networkx(
        cls, graph: "networkx.Graph", num_items: int | None = None
    ) -> "InterestGraph":
        """Nodes are the indices 0 to n − 1. An edge i → j makes j a neighbour of i."""
        import networkx

        nodes = range(len(graph))
        if set(graph) != set(nodes):
            raise GraphrecError(
                "nodes must be the indices 0 to n − 1; see networkx.convert_node_labels_to_integers"
            )
        return cls.from_scipy(networkx.to_scipy_sparse_array(graph, nodelist=nodes), num_items)

    def to_networkx(self) -> "networkx.DiGraph":
        import networkx

        return networkx.from_scipy_sparse_array(self.to_scipy(), create_using=networkx.DiGraph)

    def of_first(self, items: int) -> "InterestGraph":
        """Without the later nodes, which must have no edges."""
        neighbours = Ragged(self.neighbours.values, self.neighbours.offsets[: items + 1])
        return InterestGraph(CsrMatrix(neighbours, self.weights), items)

    def isolating(self, node: int) -> "InterestGraph":
        """Without the edges to and from one node."""
        keep = (self.neighbours.values != node) & (self.neighbours.owners() != node)
        return replace(self, edges=self.edges.where(keep))

    @property
    def neighbours(self) -> Ragged:
        return self.edges.items

    @property
    def weights(self) -> np.ndarray:
        return self.edges.scores

    @property
    def num_nodes(self) -> int:
        return len(self.neighbours)

    @property
    def num_edges(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        return f"InterestGraph({self.num_nodes:,} nodes, {self.num_edges:,} edges)"
