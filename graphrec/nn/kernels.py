"""The CPU loops behind `sparse`, `fused` and `optim`."""

import numpy as np

from graphrec.jit import inner_kernel, kernel
from graphrec.simd import LANES, LOOKAHEAD, load, prefetch, splat, store, total


@kernel
def _require_inside(rows: np.ndarray, size: int) -> None:
    greatest = np.uint64(0)
    for place in range(len(rows)):
        greatest = max(greatest, np.uint64(rows[place]))  # a negative row wraps round
    if len(rows) and greatest >= np.uint64(size):
        raise IndexError("row index out of range")


@inner_kernel
def _add_row(out: np.ndarray, target: int, weight: float, x: np.ndarray, source: int) -> None:
    width = x.shape[1]
    for block in range(width // LANES):
        into, origin = target * width + block * LANES, source * width + block * LANES
        store(out, into, load(out, into) + splat(weight) * load(x, origin))
    for column in range(width - width % LANES, width):
        out[target, column] += weight * x[source, column]


@inner_kernel
def _dot(a: np.ndarray, left: int, b: np.ndarray, right: int) -> float:
    width, sums = a.shape[1], splat(0)
    for block in range(width // LANES):
        sums += load(a, left * width + block * LANES) * load(b, right * width + block * LANES)
    dot = total(sums)
    for column in range(width - width % LANES, width):
        dot += a[left, column] * b[right, column]
    return dot


@inner_kernel
def _prefetch_ahead(x: np.ndarray, rows: np.ndarray, place: int) -> None:
    start = rows[np.minimum(np.int64(place) + LOOKAHEAD, len(rows) - 1)] * x.shape[1]
    for element in range(start, start + x.shape[1], LANES):
        prefetch(x, element)


@kernel
def take(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    _require_inside(rows, len(x))
    width = x.shape[1]
    out = np.empty((len(rows), width), np.float32)
    for place, row in enumerate(rows):
        _prefetch_ahead(x, rows, place)
        for block in range(width // LANES):
            store(out, place * width + block * LANES, load(x, row * width + block * LANES))
        for column in range(width - width % LANES, width):
            out[place, column] = x[row, column]
    return out


@kernel
def add_weighted(
    out: np.ndarray, targets: np.ndarray, x: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> None:
    if not len(targets) == len(sources) == len(weights):
        raise ValueError("each pair needs a source, a target and a weight")
    _require_inside(targets, len(out))
    _require_inside(sources, len(x))
    for pair in range(len(weights)):
        _add_row(out, targets[pair], weights[pair], x, sources[pair])


@kernel
def pair_dots(a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray) -> np.ndarray:
    if len(a_rows) != len(b_rows) or a.shape[1] != b.shape[1]:
        raise ValueError("both sides need as many rows, of the same width")
    _require_inside(a_rows, len(a))
    _require_inside(b_rows, len(b))
    dots = np.empty(len(a_rows), np.float32)
    for pair in range(len(dots)):
        dots[pair] = _dot(a, a_rows[pair], b, b_rows[pair])
    return dots


@kernel
def rows_of(
    offsets: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The items' rows of a CSR matrix, as another."""
    _require_inside(items, len(offsets) - 1)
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
    _require_inside(nodes, len(basis))
    for row, item in enumerate(items):
        edges, peak = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])), np.float32(-np.inf)
        for edge in edges:
            _prefetch_ahead(basis, nodes, edge)
            out[edge] = _dot(basis, item, basis, nodes[edge])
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
    _require_inside(nodes, len(basis))
    for row in range(len(out)):
        edges = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1]))
        if normalise:
            whole = np.float32(0)
            for edge in edges:
                whole += shares[edge]
            for edge in edges:
                shares[edge] /= whole
        for edge in edges:
            _prefetch_ahead(basis, nodes, edge)
            _add_row(out, row, shares[edge], basis, nodes[edge])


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
                _prefetch_ahead(out, theirs, edge)
                _add_row(out, theirs[edge], shares[edge], grad, row)
        return
    pulls = np.empty(len(nodes), np.float32)
    for row, item in enumerate(items):
        edges, mean = range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])), np.float32(0)
        for edge in edges:
            _prefetch_ahead(out, theirs, edge)
            _prefetch_ahead(basis, nodes, edge)
            pulls[edge] = _dot(grad, row, basis, nodes[edge])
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


@kernel
def distinct(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Open addressing in a table sized by the batch, never by the catalogue."""
    bits, greatest = 2, np.uint64(0)
    while 1 << bits < 3 * len(indices):
        bits += 1
    for value in indices:
        greatest = max(greatest, np.uint64(value))
    values, places, found = np.empty(len(indices) + 1, indices.dtype), np.empty_like(indices), 0
    if greatest < np.uint64(1 << bits):  # each value has a slot of its own, and nothing branches
        table = np.full(np.int64(greatest) + 1, len(indices), np.int32)
        for position, value in enumerate(indices):
            place = min(table[np.uint64(value)], found)
            table[np.uint64(value)], places[position], values[found] = place, place, value
            found += place == found
        return values[:found], places
    table = np.full(1 << bits, -1, np.int32)
    for position, value in enumerate(indices):
        slot = np.int64(np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))
        while table[slot] >= 0 and values[table[slot]] != value:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], values[found] = found, value
            found += 1
        places[position] = table[slot]
    return values[:found], places


@kernel
def adam_rows(
    table: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rows: np.ndarray,
    grads: np.ndarray,
    constants: np.ndarray,
) -> None:
    """One Adam step on distinct rows."""
    _require_inside(rows, len(table))
    step_size, mean_rate, square_rate, epsilon = constants
    width = table.shape[1]
    for position, row in enumerate(rows.view(np.uint64)):
        for each in (table, mean, square):
            _prefetch_ahead(each, rows, position)
        for column in range(width):
            grad = grads[position, column]
            new_mean = mean[row, column] + mean_rate * (grad - mean[row, column])
            new_square = square[row, column] + square_rate * (grad * grad - square[row, column])
            mean[row, column], square[row, column] = new_mean, new_square
            table[row, column] -= step_size * new_mean / (np.sqrt(new_square) + epsilon)
