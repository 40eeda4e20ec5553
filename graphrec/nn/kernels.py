"""The CPU loops behind `sparse` and `optim`."""

import numpy as np

from graphrec.jit import kernel
from graphrec.simd import LANES, load, prefetch, splat, store, total

_LOOKAHEAD = 16  # rows; in a large table the cost is memory latency


@kernel
def _require_inside(rows: np.ndarray, size: int) -> None:
    greatest = np.uint64(0)
    for place in range(len(rows)):
        greatest = max(greatest, np.uint64(rows[place]))  # a negative row wraps round
    if len(rows) and greatest >= np.uint64(size):
        raise IndexError("row index out of range")


@kernel
def add_weighted(
    out: np.ndarray, targets: np.ndarray, x: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> None:
    if not len(targets) == len(sources) == len(weights):
        raise ValueError("each pair needs a source, a target and a weight")
    _require_inside(targets, len(out))
    _require_inside(sources, len(x))
    width = x.shape[1]
    for pair in range(len(weights)):
        target, source, weight = targets[pair], sources[pair], weights[pair]
        for block in range(width // LANES):
            into, origin = target * width + block * LANES, source * width + block * LANES
            store(out, into, load(out, into) + splat(weight) * load(x, origin))
        for column in range(width - width % LANES, width):
            out[target, column] += weight * x[source, column]


@kernel
def pair_dots(a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray) -> np.ndarray:
    if len(a_rows) != len(b_rows) or a.shape[1] != b.shape[1]:
        raise ValueError("both sides need as many rows, of the same width")
    _require_inside(a_rows, len(a))
    _require_inside(b_rows, len(b))
    dots, width = np.empty(len(a_rows), np.float32), a.shape[1]
    for pair in range(len(dots)):
        left, right, sums = a_rows[pair], b_rows[pair], splat(0)
        for block in range(width // LANES):
            sums += load(a, left * width + block * LANES) * load(b, right * width + block * LANES)
        dot = total(sums)
        for column in range(width - width % LANES, width):
            dot += a[left, column] * b[right, column]
        dots[pair] = dot
    return dots


@kernel
def distinct(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Open addressing in a table sized by the batch, never by the catalogue."""
    bits = 2
    while 1 << bits < 3 * len(indices):
        bits += 1
    table = np.full(1 << bits, -1, np.int32)
    values, places, found = np.empty_like(indices), np.empty_like(indices), 0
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
        ahead = rows[min(position + _LOOKAHEAD, len(rows) - 1)] * width
        for element in range(ahead, ahead + width, LANES):
            prefetch(table, element)
            prefetch(mean, element)
            prefetch(square, element)
        for column in range(width):
            grad = grads[position, column]
            new_mean = mean[row, column] + mean_rate * (grad - mean[row, column])
            new_square = square[row, column] + square_rate * (grad * grad - square[row, column])
            mean[row, column], square[row, column] = new_mean, new_square
            table[row, column] -= step_size * new_mean / (np.sqrt(new_square) + epsilon)
