"""Res-embedding (Zhou et al., DLP-KDD 2019, arXiv 1906.10304)."""

from typing import ClassVar

from torch import Tensor, nn
from torch_geometric import EdgeIndex

from graphrec import registry
from graphrec.graph.interest_graph import InterestGraph
from graphrec.nn.central import AttentionCentral, CentralLayer, GCNCentral, MeanCentral
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.kernels.fused import add_central
from graphrec.nn.layers.dropout import Dropout
from graphrec.nn.layers.neighbourhood import Adjacency
from graphrec.nn.sparse import has_kernels

_FUSED = (CentralLayer, MeanCentral, GCNCentral, AttentionCentral)


class ResEmbedding(ItemEmbedding):
    """E = g(Z)·C + R: a central vector from an item's neighbours, plus a small residual.

    Z is the interest graph, C is `basis` and R is `residual`. Add `penalty()` to the loss: it
    keeps R small, so that items with the same neighbours stay close. A lookup reads only the rows
    of its own items and their neighbours.

    Args:
        graph: Z, which also sets the number of items.
        dim: the width of a vector. Calling the module maps [...] indices to [..., dim] vectors.
        central: g, as "mean", "gcn", "attention", "weighted" for Z as it is, a plugin's name, or
            any PyG layer from `dim` to `dim` that takes `((sources, targets), edge_index)`.
        dropout: the share of each looked-up vector that is zeroed in training.
        dropout_scale: [items] factors on that share, each up to 1.
        l2: λ, the strength of the penalty on R.
        l2_scale: [items] factors on λ.
        padding_idx: an index whose vector is zero, and which is no item's neighbour.
        sparse: give the tables sparse gradients, for `RowAdam` or `torch.optim.SparseAdam`.

    Example:
        >>> graph = InterestGraph.from_sequences([[0, 1, 2], [1, 2, 3]])
        >>> embedding = ResEmbedding(graph, dim=16)
        >>> vectors = embedding(torch.tensor([[0, 3]]))  # [1, 2, 16]
        >>> (vectors.sum() + embedding.penalty()).backward()
    """

    per_item: ClassVar = {"basis": "mean", "residual": "residual", "dropout_scale": "rebuilt"}
    dropout_scale: Tensor | None

    def __init__(
        self,
        graph: InterestGraph,
        dim: int = 64,
        central: str | nn.Module = "attention",
        *,
        dropout: float = 0.0,
        dropout_scale: Tensor | None = None,
        l2: float = 2.0,
        l2_scale: Tensor | None = None,
        padding_idx: int | None = None,
        sparse: bool = False,
    ) -> None:
        if not isinstance(graph, InterestGraph):
            raise TypeError("ResEmbedding takes an InterestGraph; see InterestGraph.from_sequences")
        super().__init__(
            graph.num_items, dim, l2=l2, l2_scale=l2_scale, padding_idx=padding_idx, sparse=sparse
        )
        if self.padding_idx is not None:
            graph = graph.without_edges_of(self.padding_idx)
        self.central = (
            registry.central_layers[central](dim) if isinstance(central, str) else central
        )
        weights = graph.weights
        if isinstance(self.central, CentralLayer):
            weights = self.central.edge_weights(graph)
        self.adjacency = Adjacency(graph.neighbours, weights)
        self.dropout = Dropout(dropout)
        self.register_buffer("dropout_scale", self.per_item_tensor(dropout_scale, "dropout_scale"))
        self.basis = self.new_table(graph.num_nodes)
        self.residual = self.new_table(graph.num_items)
        self.register_load_state_dict_pre_hook(_resize_basis)

    def vectors(self, items: Tensor) -> Tensor:
        scales = None if self.dropout_scale is None else self.dropout_scale.index_select(0, items)
        return self.dropout(self._before_dropout(items), scales)

    def _before_dropout(self, items: Tensor) -> Tensor:
        """Return the [n, dim] rows of g(Z)·C + R for [n] distinct items."""
        residual = self.rows(self.residual, items)
        if type(self.central) in _FUSED and has_kernels(self.basis):
            attends = isinstance(self.central, AttentionCentral)
            return add_central(residual, self.basis, items, self.adjacency, attends, self.sparse)
        nodes, edge_index, edge_weight = self.adjacency(items)
        basis = self.rows(self.basis, nodes)
        x = (basis, basis[: len(items)])
        if isinstance(self.central, CentralLayer):
            # Declaring the edges sorted lets PyG take the layer's fused path.
            by_item = EdgeIndex(edge_index, sparse_size=(len(nodes), len(items)), sort_order="col")
            return self.central(x, by_item, edge_weight) + residual
        return self.central(x, edge_index) + residual

    def penalised(self, items: Tensor) -> Tensor:
        return self.rows(self.residual, items)


def _resize_basis(module: ResEmbedding, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Resize `basis` before loading: a saved graph may have more or fewer non-item nodes."""
    saved = state.get(f"{prefix}basis", module.basis)
    if len(saved) != len(module.basis):
        module.basis.data = module.basis.new_empty(len(saved), module.embedding_dim)
