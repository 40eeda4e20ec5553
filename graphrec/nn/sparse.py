"""Differentiable operations on scattered rows.

Pooling a history and aggregating neighbours both come down to `weighted_sums` and `pair_dots`,
each of which is the other's gradient. On a CPU they are single passes that build no
[pairs, width] tensor; elsewhere they are plain torch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from graphrec import row_kernels
from graphrec.jit import zero_table


def weighted_sums(
    x: Tensor, sources: Tensor, weights: Tensor, targets: Tensor, size: int
) -> Tensor:
    """out[t] = Σ weights[e] · x[sources[e]] over the pairs e with targets[e] = t; `size` rows."""
    if has_kernels(x, weights):
        return _WeightedSums.apply(x, sources, weights, targets, size)
    terms = x[sources] * weights[:, None]
    # Not index_add, whose ONNX form loses terms when onnxruntime's threads meet at a row.
    sums = terms.new_zeros(size, x.shape[1])
    return sums.scatter_add(0, targets[:, None].expand_as(terms), terms)


def pair_dots(a: Tensor, a_rows: Tensor, b: Tensor, b_rows: Tensor) -> Tensor:
    """out[e] = a[a_rows[e]] · b[b_rows[e]]."""
    if has_kernels(a, b):
        return _PairDots.apply(a, a_rows, b, b_rows)
    return (a[a_rows] * b[b_rows]).sum(1)


def group_sums(x: Tensor, groups: Tensor, size: int) -> Tensor:
    """out[g] = Σ x[e] over the rows e with groups[e] = g."""
    every_row = torch.arange(len(x), device=x.device)
    return weighted_sums(x, every_row, x.new_ones(len(x)), groups, size)


def mean_weights(groups: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    """Return 1 / the size of each entry's group: the weights that turn a sum into a mean."""
    ones = torch.ones_like(groups, dtype=dtype)
    return ones / ones.new_zeros(size).scatter_add_(0, groups, ones).index_select(0, groups)


def group_means(x: Tensor, groups: Tensor, size: int) -> Tensor:
    """out[g] = the mean of x[e] over the rows e with groups[e] = g, or 0 if there are none."""
    shares = mean_weights(groups, size, x.dtype)
    return weighted_sums(x, torch.arange(len(x), device=x.device), shares, groups, size)


def pairs_with_candidates(owners: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Pair each event with each of the `count` candidates of the history that owns it.

    Returns two [events · count] tensors: each pair's event, and its row among the flattened
    [B · count] candidates.
    """
    events = torch.arange(len(owners), device=owners.device)[:, None].expand(-1, count).flatten()
    return events, (owners[:, None] * count + torch.arange(count, device=owners.device)).flatten()


def group_logsumexp(logits: Tensor, groups: Tensor, size: int) -> Tensor:
    """out[g] = log Σ exp(logits[e]) over the entries e with groups[e] = g."""
    peaks = logits.new_full((size,), -torch.inf).scatter_reduce_(0, groups, logits.detach(), "amax")
    powers = (logits - peaks.gather(0, groups)).exp()
    return powers.new_zeros(size).scatter_add(0, groups, powers).log() + peaks


def group_softmax(logits: Tensor, groups: Tensor, size: int) -> Tensor:
    """Return the softmax of [n] logits, taken separately within each of `size` groups."""
    return (logits - group_logsumexp(logits, groups, size).gather(0, groups)).exp()


def take(x: Tensor, rows: Tensor, sparse: bool = False) -> Tensor:
    """x[rows] for a matrix, with a faster gradient, which may be sparse."""
    if has_kernels(x):
        return _Take.apply(x, rows, sparse)
    return F.embedding(rows, x, sparse=True) if sparse else x[rows]


def sparse_rows(rows: Tensor, values: Tensor, size: int) -> Tensor:
    """Return a sparse [size, dim] tensor that holds the [n, dim] `values` at the [n] `rows`."""
    shape = (size, values.shape[1])
    return torch.sparse_coo_tensor(rows[None], values, shape, check_invariants=False)


def summed_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Return a sparse gradient's distinct rows and their sums, like `coalesce` but unsorted."""
    (rows, inverse), values = distinct(gradient._indices()[0]), gradient._values()
    return rows, group_sums(values, inverse, len(rows)) if len(rows) < len(inverse) else values


def weighted_squares(x: Tensor, weights: Tensor) -> Tensor:
    """Σ weights[e] · ‖x[e]‖², with the weights as constants."""
    if has_kernels(x, weights):
        return _WeightedSquares.apply(x, weights)
    return (x.square().sum(1) * weights).sum()


def without(indices: Tensor, padding: int) -> tuple[Tensor, Tensor]:
    """Return the indices that are not `padding`, and their positions in the input."""
    if has_kernels() and indices.is_cpu:
        positions = torch.from_numpy(np.flatnonzero(as_array(indices) != padding))
    else:
        positions = (indices != padding).nonzero()[:, 0]
    return indices.index_select(0, positions), positions


def distinct(indices: Tensor) -> tuple[Tensor, Tensor]:
    """Return (values, inverse) like `torch.unique`, with values in order of first appearance."""
    if has_kernels() and indices.is_cpu:
        values, kernel_inverse = row_kernels.distinct(as_array(indices))
        return torch.from_numpy(values), torch.from_numpy(kernel_inverse)
    ascending, inverse = indices.unique(return_inverse=True)
    positions = torch.arange(len(indices), device=indices.device)
    first = torch.empty_like(ascending).scatter_reduce(
        0, inverse, positions, "amin", include_self=False
    )
    order = first.argsort()
    return ascending[order], order.argsort()[inverse]


def has_kernels(*floats: Tensor) -> bool:
    """Whether the numba kernels apply: the tensors are float32 on a CPU, and torch is eager.

    A compiler or tracer could not see inside a kernel.
    """
    eager = not (torch.compiler.is_compiling() or torch.jit.is_tracing())
    return eager and all(x.is_cpu and x.dtype == torch.float32 for x in floats)


def as_array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


class _WeightedSums(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, sources: Tensor, weights: Tensor, targets: Tensor, size: int
    ) -> Tensor:
        ctx.save_for_backward(x, sources, weights, targets)
        out = zero_table(size, x.shape[1])
        row_kernels.add_weighted(out, *map(as_array, (targets, x, sources, weights)))
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, sources, weights, targets = ctx.saved_tensors
        needs_x, _, needs_weights, _, _ = ctx.needs_input_grad
        x_grad = weighted_sums(grad, targets, weights, sources, len(x)) if needs_x else None
        weights_grad = pair_dots(grad, targets, x, sources) if needs_weights else None
        return x_grad, None, weights_grad, None, None


class _PairDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, a_rows: Tensor, b: Tensor, b_rows: Tensor) -> Tensor:
        ctx.save_for_backward(a, a_rows, b, b_rows)
        return torch.from_numpy(row_kernels.pair_dots(*map(as_array, (a, a_rows, b, b_rows))))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, a_rows, b, b_rows = ctx.saved_tensors
        a_grad = weighted_sums(b, b_rows, grad, a_rows, len(a))
        return a_grad, None, weighted_sums(a, a_rows, grad, b_rows, len(b)), None


class _WeightedSquares(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(x, weights)
        rows = np.arange(len(x))
        norms = row_kernels.pair_dots(as_array(x), rows, as_array(x), rows)
        return torch.from_numpy(norms).dot(weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x, weights = ctx.saved_tensors
        rows = torch.arange(len(x))
        return weighted_sums(x, rows, weights * (2 * grad), rows, len(x)), None


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor, sparse: bool) -> Tensor:
        ctx.save_for_backward(rows)
        ctx.size, ctx.sparse = len(x), sparse
        return torch.from_numpy(row_kernels.take(as_array(x), as_array(rows)))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (rows,) = ctx.saved_tensors
        if ctx.sparse:
            return sparse_rows(rows, grad.contiguous(), ctx.size), None, None
        return group_sums(grad, rows, ctx.size), None, None
