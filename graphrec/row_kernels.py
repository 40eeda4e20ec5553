"""CPU loops that gather, add and multiply scattered rows of a table."""

import numpy as np

from graphrec.jit import inner_kernel, kernel
from graphrec.simd import LANES, LOOKAHEAD, load, prefetch, splat, store, total


@kernel
def check_bounds(rows: np.ndarray, size: int) -> None:
    """Raise IndexError unless every index is in [0, size). Kernels check no bounds otherwise."""
    greatest = np.uint64(0)
    for position in range(len(rows)):
        greatest = max(greatest, np.uint64(rows[position]))  # a negative row wraps round
    if len(rows) and greatest >= np.uint64(size):
        raise IndexError("row index out of range")


@inner_kernel
def add_row(out: np.ndarray, target: int, weight: float, x: np.ndarray, source: int) -> None:
    """out[target] += weight · x[source]."""
    width = x.shape[1]
    for block in range(width // LANES):
        into, origin = target * width + block * LANES, source * width + block * LANES
        store(out, into, load(out, into) + splat(weight) * load(x, origin))
    for column in range(width - width % LANES, width):
        out[target, column] += weight * x[source, column]


@inner_kernel
def row_dot(a: np.ndarray, left: int, b: np.ndarray, right: int) -> float:
    """Return a[left] · b[right]."""
    width, sums = a.shape[1], splat(0)
    for block in range(width // LANES):
        sums += load(a, left * width + block * LANES) * load(b, right * width + block * LANES)
    dot = total(sums)
    for column in range(width - width % LANES, width):
        dot += a[left, column] * b[right, column]
    return dot


@inner_kernel
def prefetch_ahead(x: np.ndarray, rows: np.ndarray, position: int) -> None:
    """Prefetch the row of `x` that a loop over `rows` will need `LOOKAHEAD` steps later."""
    start = rows[np.minimum(np.int64(position) + LOOKAHEAD, len(rows) - 1)] * x.shape[1]
    for element in range(start, start + x.shape[1], LANES):
        prefetch(x, element)


@kernel
def take(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return x[rows] for a float32 matrix."""
    check_bounds(rows, len(x))
    width = x.shape[1]
    out = np.empty((len(rows), width), np.float32)
    for position, row in enumerate(rows):
        prefetch_ahead(x, rows, position)
        for block in range(width // LANES):
            store(out, position * width + block * LANES, load(x, row * width + block * LANES))
        for column in range(width - width % LANES, width):
            out[position, column] = x[row, column]
    return out


@kernel
def add_weighted(
    out: np.ndarray, targets: np.ndarray, x: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> None:
    """out[targets[e]] += weights[e] · x[sources[e]], for each pair e."""
    if not len(targets) == len(sources) == len(weights):
        raise ValueError("each pair needs a source, a target and a weight")
    check_bounds(targets, len(out))
    check_bounds(sources, len(x))
    for pair in range(len(weights)):
        add_row(out, targets[pair], weights[pair], x, sources[pair])


@kernel
def pair_dots(a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray) -> np.ndarray:
    """Return the [pairs] dot products a[a_rows[e]] · b[b_rows[e]]."""
    if len(a_rows) != len(b_rows) or a.shape[1] != b.shape[1]:
        raise ValueError("both sides need as many rows, of the same width")
    check_bounds(a_rows, len(a))
    check_bounds(b_rows, len(b))
    dots = np.empty(len(a_rows), np.float32)
    for pair in range(len(dots)):
        dots[pair] = row_dot(a, a_rows[pair], b, b_rows[pair])
    return dots


@kernel
def distinct(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (values, inverse) like `np.unique`, but with values in order of first appearance.

    `values[inverse]` equals `indices`. It uses an open-addressing hash table sized by the input, so
    its cost does not depend on the catalogue's size.
    """
    bits, greatest = 2, np.uint64(0)
    while 1 << bits < 3 * len(indices):
        bits += 1
    for value in indices:
        greatest = max(greatest, np.uint64(value))
    values, inverse, count = np.empty(len(indices) + 1, indices.dtype), np.empty_like(indices), 0
    if greatest < np.uint64(1 << bits):  # each value has a slot of its own, and nothing branches
        table = np.full(np.int64(greatest) + 1, len(indices), np.int32)
        for position, value in enumerate(indices):
            index = min(table[np.uint64(value)], count)
            table[np.uint64(value)], inverse[position], values[count] = index, index, value
            count += index == count
        return values[:count], inverse
    table = np.full(1 << bits, -1, np.int32)
    for position, value in enumerate(indices):
        slot = np.int64(np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))
        while table[slot] >= 0 and values[table[slot]] != value:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], values[count] = count, value
            count += 1
        inverse[position] = table[slot]
    return values[:count], inverse
