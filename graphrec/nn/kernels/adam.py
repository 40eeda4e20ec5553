"""The CPU loop of `RowAdam`."""

import numpy as np

from graphrec.jit import kernel
from graphrec.row_kernels import check_bounds, prefetch_ahead


@kernel
def adam_rows(
    table: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rows: np.ndarray,
    grads: np.ndarray,
    constants: np.ndarray,
) -> None:
    """Take one Adam step in place on distinct `rows`, whose gradients are [rows, dim].

    `constants` holds the bias-corrected step size, 1 − β₁, 1 − β₂ and ε.
    """
    check_bounds(rows, len(table))
    step_size, mean_rate, square_rate, epsilon = constants
    width = table.shape[1]
    for position, row in enumerate(rows.view(np.uint64)):
        for each in (table, mean, square):
            prefetch_ahead(each, rows, position)
        for column in range(width):
            grad = grads[position, column]
            new_mean = mean[row, column] + mean_rate * (grad - mean[row, column])
            new_square = square[row, column] + square_rate * (grad * grad - square[row, column])
            mean[row, column], square[row, column] = new_mean, new_square
            table[row, column] -= step_size * new_mean / (np.sqrt(new_square) + epsilon)
