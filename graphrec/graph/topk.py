"""Top-k selection within each row of a ragged array."""

from itertools import pairwise

import numpy as np

from graphrec.data.ragged import Ragged, running_total
from graphrec.jit import cores, in_threads, inner_kernel, kernel

_SCORES_PER_THREAD = 1 << 18


def top_k(scores: Ragged, k: int) -> Ragged:
    """Return the positions in `scores.values` of each row's k highest scores, best first.

    Ties go to the earlier position. A score of −inf is never selected, so a row may get fewer than
    k.
    """
    room = running_total(np.minimum(scores.lengths, min(k, len(scores.values))))
    indices = np.full(room[-1], -1)

    def select(rows: tuple[int, int]) -> None:
        bounds = slice(rows[0], rows[1] + 1)
        _select(scores.values, scores.offsets[bounds], room[bounds], indices)

    if (threads := min(cores(), len(scores), len(scores.values) // _SCORES_PER_THREAD)) > 1:
        in_threads(select, pairwise(np.linspace(0, len(scores), threads + 1, dtype=int)))
    else:
        select((0, len(scores)))
    return Ragged(indices, room).where(indices >= 0)


@kernel
def _select(scores: np.ndarray, offsets: np.ndarray, room: np.ndarray, indices: np.ndarray) -> None:
    """Write each row's best positions to `indices[room[row]:room[row + 1]]`.

    It keeps a heap with the worst kept score at its root, so most scores cost one comparison.
    """
    for row in range(len(offsets) - 1):
        heap_indices = indices[room[row] : room[row + 1]]
        heap = np.full(len(heap_indices), -np.inf, scores.dtype)
        worst = -np.inf
        for column, score in enumerate(scores[offsets[row] : offsets[row + 1]]):
            if score > worst:
                _replace_root(heap, heap_indices, len(heap), score, offsets[row] + column)
                worst = heap[0]
        for size in range(len(heap) - 1, 0, -1):
            score, index = heap[size], heap_indices[size]
            heap_indices[size] = heap_indices[0]
            _replace_root(heap, heap_indices, size, score, index)


@inner_kernel
def _replace_root(
    scores: np.ndarray, indices: np.ndarray, size: int, score: float, index: int
) -> None:
    """Put an entry at the root of the heap of `size` entries, and sift it down."""
    parent, child = 0, 1
    while child < size:
        other = min(child + 1, size - 1)
        child += _is_worse(scores[other], indices[other], scores[child], indices[child])
        if not _is_worse(scores[child], indices[child], score, index):
            break
        scores[parent], indices[parent] = scores[child], indices[child]
        parent, child = child, 2 * child + 1
    scores[parent], indices[parent] = score, index


@inner_kernel
def _is_worse(score: float, index: int, other_score: float, other_index: int) -> bool:
    return (score < other_score) | ((score == other_score) & (index > other_index))
