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


def plus_centres(
    rows: Tensor, basis: Tensor, items: Tensor, graph: Adjacency, attends: bool, sparse: bool
) -> Tensor:
    """rows += (g(Z)·C)[items], where g is attention or else the graph's weights."""
    return _PlusCentres.apply(rows, basis, items, graph, attends, sparse)


class _PlusCentres(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, basis: Tensor, items: Tensor, graph: Adjacency, *how: bool
    ) -> Tensor:
        ctx.attends, ctx.sparse = how
        ctx.save_for_backward(basis, items)
        table, wanted = as_array(basis), as_array(items)
        offsets, neighbours, weights = map(
            as_array, (graph.offsets, graph.neighbours, graph.weights)
        )
        ctx.edges = bounds, nodes, shares = kernels.rows_of(offsets, neighbours, weights, wanted)
        if ctx.attends:
            kernels.attention_logits(table, wanted, bounds, nodes, shares)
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
        on_basis = torch.from_numpy(sums)
        if ctx.sparse:
            on_basis = sparse_rows(torch.from_numpy(touched), on_basis, len(basis))
        return grad, on_basis, None, None, None, None
