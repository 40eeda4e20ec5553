"""Low-rank positions for the rows of a sparse matrix."""

from typing import Any

import numpy as np
import scipy.linalg

_ROUNDS, _SPARE_COLUMNS = 4, 8


def spectral_positions(matrix: Any, rank: int, power: float, seed: int) -> np.ndarray:
    """U·Sᵖᵒʷᵉʳ of a randomised SVD (Halko et al. 2011). An empty row is at 0."""
    matrix = matrix.astype(np.float32).tocsr()
    rng, width = np.random.default_rng(seed), min(rank + _SPARE_COLUMNS, *matrix.shape)
    basis = rng.standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(_ROUNDS):
        basis = scipy.linalg.qr(matrix.T @ (matrix @ basis), mode="economic")[0]
    projected = matrix @ basis
    _, values, directions = np.linalg.svd(projected, full_matrices=False)
    return projected @ (directions[:rank].T * values[:rank] ** (power - 1))


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
