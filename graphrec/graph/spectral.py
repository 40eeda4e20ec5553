"""Low-rank embeddings of the rows of a sparse matrix."""

from typing import Any

import numpy as np

_POWER_ITERATIONS, _OVERSAMPLING = 4, 8


def spectral_positions(
    matrix: Any, rank: int, power: float, seed: int, symmetric: bool = False
) -> np.ndarray:
    """Embed a scipy sparse matrix's rows as U·Sᵖᵒʷᵉʳ, by randomised SVD (Halko et al. 2011).

    The result is [rows, rank], or narrower if the matrix is. An empty row gets the zero vector.
    """
    import scipy.linalg

    matrix = matrix.astype(np.float32, copy=False).tocsr()
    transposed = matrix if symmetric else matrix.T.tocsr()
    rng, width = np.random.default_rng(seed), min(rank + _OVERSAMPLING, *matrix.shape)
    basis = rng.standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = scipy.linalg.qr(_matmul(transposed, _matmul(matrix, basis)), mode="economic")[0]
    projected = _matmul(matrix, basis)
    _, values, directions = np.linalg.svd(np.linalg.qr(projected, mode="r"), full_matrices=False)
    return projected @ (directions[:rank].T * values[:rank] ** (power - 1))


def _matmul(matrix: Any, dense: np.ndarray) -> np.ndarray:
    """Multiply a CSR matrix by a dense one in torch: scipy has one thread and no prefetching."""
    import torch

    parts = (matrix.indices, np.ascontiguousarray(dense), matrix.indptr, matrix.data)
    columns, table, offsets, weights = map(torch.from_numpy, parts)
    return torch.nn.functional.embedding_bag(
        columns, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    ).numpy()


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale each row to unit length. A zero row stays zero."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
