"""The built-in central layers on a CPU: they read the basis in place, and gather no subgraph."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from graphrec.jit import zero_table
from graphrec.nn.kernels import central as kernels
from graphrec.nn.layers.neighbourhood import Adjacency
from graphrec.nn.sparse import as_array, sparse_rows
from graphrec.row_kernels import distinct


def add_central(
    rows: Tensor, basis: Tensor, items: Tensor, graph: Adjacency, attends: bool, sparse: bool
) -> Tensor:
    """Add the central vectors (g(Z)·C)[items] to the [items, dim] `rows`, in place.

    g is attention if `attends`, and otherwise the graph's weights. With `sparse`, the gradient of
    `basis` is sparse.
    """
    return _PlusCentres.apply(rows, basis, items, graph, attends, sparse)


class _PlusCentres(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, basis: Tensor, items: Tensor, graph: Adjacency, *flags: bool
    ) -> Tensor:
        ctx.attends, ctx.sparse = flags
        ctx.save_for_backward(basis, items)
        table, indices = as_array(basis), as_array(items)
        offsets, neighbours, weights = map(
            as_array, (graph.offsets, graph.neighbours, graph.weights)
        )
        ctx.edges = bounds, nodes, shares = kernels.rows_of(offsets, neighbours, weights, indices)
        if ctx.attends:
            kernels.attention_logits(table, indices, bounds, nodes, shares)
            np.exp(shares, out=shares)
        kernels.add_centres(as_array(rows), table, bounds, nodes, shares, ctx.attends)
        ctx.mark_dirty(rows)
        return rows

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        basis, items = map(as_array, ctx.saved_tensors)
        bounds, nodes, shares = ctx.edges
        slots = np.concatenate([nodes, items]) if ctx.attends else nodes
        touched, slots = distinct(slots) if ctx.sparse else (basis, slots)
        sums = zero_table(len(touched), basis.shape[1])
        kernels.add_centre_gradients(
            sums, slots, as_array(grad), basis, items, bounds, nodes, shares, ctx.attends
        )
        basis_grad = torch.from_numpy(sums)
        if ctx.sparse:
            basis_grad = sparse_rows(torch.from_numpy(touched), basis_grad, len(basis))
        return grad, basis_grad, None, None, None, None
