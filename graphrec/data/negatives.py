"""Items that a user did not pick."""

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.jit import kernel


def draw_negatives(
    seen: Ragged, users: np.ndarray, num_items: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """[len(users), count] items, each uniform over those outside its user's sorted `seen` set.

    Every user must have an unseen item.
    """
    unseen = num_items - seen.lengths[users]
    ranks = rng.integers(unseen[:, None], size=(len(users), count))
    return _nth_unseen(seen.values, seen.offsets, users, ranks)


@kernel
def _nth_unseen(
    seen: np.ndarray, offsets: np.ndarray, users: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Bisection, so that a user who has seen nearly everything costs no retries."""
    items = np.empty_like(ranks)
    for row, user in enumerate(users):
        own = seen[offsets[user] : offsets[user + 1]]
        for column, rank in enumerate(ranks[row]):
            low, high = 0, len(own)
            while low < high:
                middle = (low + high) // 2
                if own[middle] - middle <= rank:  # the unseen items below own[middle]
                    low = middle + 1
                else:
                    high = middle
            items[row, column] = rank + low
    return items
