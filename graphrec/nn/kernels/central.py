"""The CPU loops of the built-in central layers, forward and backward.

A batch's edges are in CSR form: its row r has the edges `bounds[r]` to `bounds[r + 1]` − 1, and
edge e leads to the neighbour `nodes[e]` with the weight `shares[e]`. `basis` is C.
"""

import numpy as np

from graphrec.jit import kernel
from graphrec.row_kernels import add_row, check_bounds, prefetch_ahead, row_dot
from graphrec.simd import LANES, LOOKAHEAD, load, prefetch, splat, store


@kernel
def rows_of(
    offsets: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Copy the items' rows out of a CSR matrix, as (bounds, nodes, shares)."""
    check_bounds(items, len(offsets) - 1)
    bounds = np.zeros(len(items) + 1, np.int64)
    for row, item in enumerate(items):
        bounds[row + 1] = bounds[row] + offsets[item + 1] - offsets[item]
    nodes, shares = np.empty(bounds[-1], np.int64), np.empty(bounds[-1], np.float32)
    for row, item in enumerate(items):
        ahead = offsets[items[min(row + LOOKAHEAD, len(items) - 1)]]
        prefetch(neighbours, ahead)
        prefetch(weights, ahead)
        shift = offsets[item] - bounds[row]
        for edge in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            source = np.uint64(np.int64(edge) + shift)
            nodes[edge], shares[edge] = neighbours[source], weights[source]
    return bounds, nodes, shares


@kernel
def attention_logits(
    basis: np.ndarray, items: np.ndarray, bounds: np.ndarray, nodes: np.ndarray, out: np.ndarray
) -> None:
    """Write C[i]·C[j] for each edge to `out`, less its row's maximum so that exp is safe."""
    check_bounds(nodes, len(basis))
    for row, item in enumerate(items):
        edges, peak = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])), np.float32(-np.inf)
        for edge in edges:
            prefetch_ahead(basis, nodes, edge)
            out[edge] = row_dot(basis, item, basis, nodes[edge])
            peak = max(peak, out[edge])
        for edge in edges:
            out[edge] -= peak


@kernel
def add_centres(
    out: np.ndarray,
    basis: np.ndarray,
    bounds: np.ndarray,
    nodes: np.ndarray,
    shares: np.ndarray,
    normalise: bool,
) -> None:
    """out[r] += Σ shares[e] · basis[nodes[e]] over the edges e of row r.

    With `normalise`, each row's shares are first scaled in place to sum to 1.
    """
    check_bounds(nodes, len(basis))
    for row in range(len(out)):
        edges = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1]))
        if normalise:
            row_sum = np.float32(0)
            for edge in edges:
                row_sum += shares[edge]
            for edge in edges:
                shares[edge] /= row_sum
        for edge in edges:
            prefetch_ahead(basis, nodes, edge)
            add_row(out, row, shares[edge], basis, nodes[edge])


@kernel
def add_centre_gradients(
    out: np.ndarray,
    slots: np.ndarray,
    grad: np.ndarray,
    basis: np.ndarray,
    items: np.ndarray,
    bounds: np.ndarray,
    nodes: np.ndarray,
    shares: np.ndarray,
    attends: bool,
) -> None:
    """Add the gradient of the basis to `out`, given the output's [items, dim] gradient `grad`.

    `slots` gives the row of `out` for each of `nodes`, followed with attention by the row for each
    of `items`.
    """
    node_slots, ours, width = slots[: len(nodes)], slots[len(nodes) :], basis.shape[1]
    if not attends:
        for row in range(len(items)):
            for edge in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                prefetch_ahead(out, node_slots, edge)
                add_row(out, node_slots[edge], shares[edge], grad, row)
        return
    edge_grads = np.empty(len(nodes), np.float32)
    for row, item in enumerate(items):
        edges, mean = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])), np.float32(0)
        for edge in edges:
            prefetch_ahead(out, node_slots, edge)
            prefetch_ahead(basis, nodes, edge)
            edge_grads[edge] = row_dot(grad, row, basis, nodes[edge])
            mean += shares[edge] * edge_grads[edge]
        for edge in edges:
            edge_grads[edge] = shares[edge] * (edge_grads[edge] - mean)  # back through the softmax
        for first in range(0, width - width % LANES, LANES):
            d_out, c_i = load(grad, row * width + first), load(basis, item * width + first)
            d_c_i = splat(0)
            for edge in edges:
                into, d_logit = node_slots[edge] * width + first, splat(edge_grads[edge])
                store(out, into, load(out, into) + splat(shares[edge]) * d_out + d_logit * c_i)
                d_c_i += d_logit * load(basis, nodes[edge] * width + first)
            store(out, ours[row] * width + first, load(out, ours[row] * width + first) + d_c_i)
        for column in range(width - width % LANES, width):
            for edge in edges:
                out[node_slots[edge], column] += shares[edge] * grad[row, column]
                out[node_slots[edge], column] += edge_grads[edge] * basis[item, column]
                out[ours[row], column] += edge_grads[edge] * basis[nodes[edge], column]
