"""The CPU loops of the built-in central layers, forward and backward."""

import numpy as np

from graphrec.jit import kernel
from graphrec.row_kernels import add_row, prefetch_ahead, require_inside, row_dot
from graphrec.simd import LANES, LOOKAHEAD, load, prefetch, splat, store


@kernel
def rows_of(
    offsets: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The items' rows of a CSR matrix, as another."""
    require_inside(items, len(offsets) - 1)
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
    """C[i]·C[j] for each edge, less the greatest in its row."""
    require_inside(nodes, len(basis))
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
    require_inside(nodes, len(basis))
    for row in range(len(out)):
        edges = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1]))
        if normalise:
            whole = np.float32(0)
            for edge in edges:
                whole += shares[edge]
            for edge in edges:
                shares[edge] /= whole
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
    """`slots` are the rows of `out` for the edges' nodes, and with attention then for the items."""
    theirs, ours, width = slots[: len(nodes)], slots[len(nodes) :], basis.shape[1]
    if not attends:
        for row in range(len(items)):
            for edge in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                prefetch_ahead(out, theirs, edge)
                add_row(out, theirs[edge], shares[edge], grad, row)
        return
    pulls = np.empty(len(nodes), np.float32)
    for row, item in enumerate(items):
        edges, mean = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])), np.float32(0)
        for edge in edges:
            prefetch_ahead(out, theirs, edge)
            prefetch_ahead(basis, nodes, edge)
            pulls[edge] = row_dot(grad, row, basis, nodes[edge])
            mean += shares[edge] * pulls[edge]
        for edge in edges:
            pulls[edge] = shares[edge] * (pulls[edge] - mean)  # now the gradient of its logit
        for first in range(0, width - width % LANES, LANES):
            above, own = load(grad, row * width + first), load(basis, item * width + first)
            on_own = splat(0)
            for edge in edges:
                into, pull = theirs[edge] * width + first, splat(pulls[edge])
                store(out, into, load(out, into) + splat(shares[edge]) * above + pull * own)
                on_own += pull * load(basis, nodes[edge] * width + first)
            store(out, ours[row] * width + first, load(out, ours[row] * width + first) + on_own)
        for column in range(width - width % LANES, width):
            for edge in edges:
                out[theirs[edge], column] += shares[edge] * grad[row, column]
                out[theirs[edge], column] += pulls[edge] * basis[item, column]
                out[ours[row], column] += pulls[edge] * basis[nodes[edge], column]
