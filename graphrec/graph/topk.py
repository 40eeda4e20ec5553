"""The one top-k routine."""

from itertools import pairwise

import numpy as np

from graphrec.data.ragged import Ragged, running_total
from graphrec.jit import CORES, in_threads, inner_kernel, kernel

_SCORES_PER_THREAD = 1 << 18


def top_k(scores: Ragged, k: int) -> Ragged:
    """Where in `scores.values` each list's k highest are, best first, and earliest first if equal.

    A score of −inf marks a place that is not eligible, so fewer than k may come back.
    """
    room = running_total(np.minimum(scores.lengths, min(k, len(scores.values))))
    places = np.full(room[-1], -1)

    def select(rows: tuple[int, int]) -> None:
        bounds = slice(rows[0], rows[1] + 1)
        _select(scores.values, scores.offsets[bounds], room[bounds], places)

    if (threads := min(CORES, len(scores), len(scores.values) // _SCORES_PER_THREAD)) > 1:
        in_threads(select, pairwise(np.linspace(0, len(scores), threads + 1, dtype=int)))
    else:
        select((0, len(scores)))
    return Ragged(places, room).where(places >= 0)


@kernel
def _select(scores: np.ndarray, offsets: np.ndarray, room: np.ndarray, places: np.ndarray) -> None:
    """A heap with the worst kept score at its root, so most scores cost one comparison."""
    for row in range(len(offsets) - 1):
        heap_places = places[room[row] : room[row + 1]]
        heap = np.full(len(heap_places), -np.inf, scores.dtype)
        worst = -np.inf
        for rank, score in enumerate(scores[offsets[row] : offsets[row + 1]]):
            if score > worst:
                _replace_root(heap, heap_places, len(heap), score, offsets[row] + rank)
                worst = heap[0]
        for size in range(len(heap) - 1, 0, -1):
            score, place = heap[size], heap_places[size]
            heap_places[size] = heap_places[0]
            _replace_root(heap, heap_places, size, score, place)


@inner_kernel
def _replace_root(
    scores: np.ndarray, places: np.ndarray, size: int, score: float, place: int
) -> None:
    parent, child = 0, 1
    while child < size:
        other = min(child + 1, size - 1)
        child += _is_worse(scores[other], places[other], scores[child], places[child])
        if not _is_worse(scores[child], places[child], score, place):
            break
        scores[parent], places[parent] = scores[child], places[child]
        parent, child = child, 2 * child + 1
    scores[parent], places[parent] = score, place


@inner_kernel
def _is_worse(score: float, place: int, other_score: float, other_place: int) -> bool:
    return (score < other_score) | ((score == other_score) & (place > other_place))
