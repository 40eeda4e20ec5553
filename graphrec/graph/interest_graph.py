"""The item interest graph Z."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, item_sequences
from graphrec.errors import GraphrecError
from graphrec.graph.cooccurrence import effective_window, strongest_neighbours
from graphrec.graph.csr import CsrMatrix

if TYPE_CHECKING:
    import networkx
    import scipy.sparse
    from torch_geometric.data import Data


@dataclass(frozen=True, eq=False, repr=False)
class InterestGraph:
    """The item graph Z, where Z[i, j] counts how often item j came within a window of item i.

    Each row keeps its k largest entries. `neighbours[i]` is N(i), and `weights` holds Z[i, j] in
    the order of `neighbours.values`. Build one with a `from_*` method.

    Args:
        edges: Z, as a [nodes, nodes] sparse matrix.
        num_items: how many nodes, from the first, are items. Any others, such as domains, only
            serve as neighbours.

    Example:
        >>> graph = InterestGraph.from_sequences([[0, 1, 2], [0, 1]], window=1)
        >>> graph.neighbours[1].tolist()
        [0, 2]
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
        """Count the graph from lists of item indices.

        Args:
            sequences: each user's item indices in time order, as lists, arrays or a matrix's rows.
            num_items: the catalogue's size; by default, the largest index plus one.
            window: how many events on each side of an item count as co-occurring with it.
            k: the most neighbours that an item keeps.
            seed: breaks ties between equal counts.
            padding_idx: an index that is removed from the sequences before counting.
        """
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
        """Count the graph from a log's positive events, by their weights.

        `window`, `k` and `seed` are as in `from_sequences`. Ties break by the raw ids, so the graph
        is the same however items are numbered.

        Args:
            half_life: an event counts half as much for each `half_life` days of its age.
            rows: an [items] mask. Only the items that it marks get neighbours.
        """
        weights = log.edge_weights(half_life)
        return cls._count(log.sequences, window, k, log.items.hashes(), seed, weights, rows)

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
        flat = np.ones((2, effective_window(sequences, window, k)))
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
        """Return Z as a [nodes, nodes] CSR array."""
        import scipy.sparse

        parts = (self.weights, self.neighbours.values, self.neighbours.offsets)
        return scipy.sparse.csr_array(parts, shape=(self.num_nodes,) * 2).sorted_indices()

    @classmethod
    def from_pyg(cls, data: "Data", num_items: int | None = None) -> "InterestGraph":
        """Convert a PyG graph. Messages flow along edges, so j → i makes j a neighbour of i."""
        import scipy.sparse

        sources, targets = data.edge_index.numpy(force=True)
        weighted = data.edge_weight is not None
        weights = data.edge_weight.numpy(force=True) if weighted else np.ones(len(sources))
        matrix = scipy.sparse.coo_array((weights, (targets, sources)), shape=(data.num_nodes,) * 2)
        return cls.from_scipy(matrix, num_items)

    def to_pyg(self) -> "Data":
        """Return a PyG graph with a weighted edge j → i for each neighbour j of i."""
        import torch
        from torch_geometric.data import Data

        ends = np.stack([self.neighbours.values, self.neighbours.owners()], dtype=np.int64)
        weights = torch.tensor(self.weights)
        return Data(edge_index=torch.tensor(ends), edge_weight=weights, num_nodes=self.num_nodes)

    @classmethod
    def from_networkx(
        cls, graph: "networkx.Graph", num_items: int | None = None
    ) -> "InterestGraph":
        """Convert a graph whose nodes are 0 to n − 1. An edge i → j makes j a neighbour of i."""
        import networkx

        nodes = range(len(graph))
        if set(graph) != set(nodes):
            raise GraphrecError(
                "nodes must be the indices 0 to n − 1; see networkx.convert_node_labels_to_integers"
            )
        return cls.from_scipy(networkx.to_scipy_sparse_array(graph, nodelist=nodes), num_items)

    def to_networkx(self) -> "networkx.DiGraph":
        """Return a directed graph with a weighted edge i → j for each neighbour j of i."""
        import networkx

        return networkx.from_scipy_sparse_array(self.to_scipy(), create_using=networkx.DiGraph)

    def first_nodes(self, items: int) -> "InterestGraph":
        """Return the graph of the first `items` nodes. The later ones must have no edges."""
        neighbours = Ragged(self.neighbours.values, self.neighbours.offsets[: items + 1])
        return InterestGraph(CsrMatrix(neighbours, self.weights), items)

    def without_edges_of(self, node: int) -> "InterestGraph":
        """Return the graph without the edges to and from one node."""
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
