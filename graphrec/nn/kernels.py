"""The CPU loops behind `sparse` and `optim`."""

import numpy as np

from graphrec.jit import kernel, prefetch

_LOOKAHEAD = 8
_FLOATS_PER_LINE = 16


@kernel
def _checked(row: int, table: np.ndarray) -> np.uint64:
    if np.uint64(row) >= np.uint64(len(table)):
        raise IndexError("row index out of range")
    return np.uint64(row)


@kernel
def add_weighted(
    out: np.ndarray, targets: np.ndarray, x: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> None:
    if not len(targets) == len(sources) == len(weights):
        raise ValueError("each pair needs a source, a target and a weight")
    for pair, weight in enumerate(weights):
        target, source = _checked(targets[pair], out), _checked(sources[pair], x)
        for column in range(x.shape[1]):
            out[target, column] += weight * x[source, column]


@kernel
def pair_dots(a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray) -> np.ndarray:
    if len(a_rows) != len(b_rows) or a.shape[1] != b.shape[1]:
        raise ValueError("both sides need as many rows, of the same width")
    dots = np.empty(len(a_rows), np.float32)
    for pair in range(len(dots)):
        left, right = _checked(a_rows[pair], a), _checked(b_rows[pair], b)
        total = np.float32(0)
        for column in range(a.shape[1]):
            total += a[left, column] * b[right, column]
        dots[pair] = total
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
    """One Adam step on distinct rows. In a large table the cost is memory latency, so load ahead."""
    step_size, mean_rate, square_rate, epsilon = constants
    width = table.shape[1]
    for position in range(len(rows)):
        ahead = rows[min(position + _LOOKAHEAD, len(rows) - 1)] * width
        for column in range(0, width + _FLOATS_PER_LINE - 1, _FLOATS_PER_LINE):
            element = ahead + min(column, width - 1)
            prefetch(table, element)
            prefetch(mean, element)
            prefetch(square, element)
        row = _checked(rows[position], table)
        for column in range(width):
            grad = grads[position, column]
            new_mean = mean[row, column] + mean_rate * (grad - mean[row, column])
            new_square = square[row, column] + square_rate * (grad * grad - square[row, column])
            mean[row, column], square[row, column] = new_mean, new_square
            table[row, column] -= step_size * new_mean / (np.sqrt(new_square) + epsilon)
