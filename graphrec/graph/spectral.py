"""Low-rank positions for the rows of a sparse matrix."""

from typing import Any

import numpy as np

_ROUNDS, _SPARE_COLUMNS = 4, 8


def spectral_positions(
    matrix: Any, rank: int, power: float, seed: int, symmetric: bool = False
) -> np.ndarray:
    """U·Sᵖᵒʷᵉʳ of a randomised SVD (Halko et al. 2011). An empty row is at 0."""
    import scipy.linalg

    matrix = matrix.astype(np.float32, copy=False).tocsr()
    transposed = matrix if symmetric else matrix.T.tocsr()
    rng, width = np.random.default_rng(seed), min(rank + _SPARE_COLUMNS, *matrix.shape)
    basis = rng.standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(_ROUNDS):
        basis = scipy.linalg.qr(_times(transposed, _times(matrix, basis)), mode="economic")[0]
    projected = _times(matrix, basis)
    _, values, directions = np.linalg.svd(np.linalg.qr(projected, mode="r"), full_matrices=False)
    return projected @ (directions[:rank].T * values[:rank] ** (power - 1))


def _times(matrix: Any, dense: np.ndarray) -> np.ndarray:
    """scipy's product has one thread and prefetches nothing."""
    import torch

    parts = (matrix.indices, np.ascontiguousarray(dense), matrix.indptr, matrix.data)
    columns, table, offsets, weights = map(torch.from_numpy, parts)
    return torch.nn.functional.embedding_bag(
        columns, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    ).numpy()


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
