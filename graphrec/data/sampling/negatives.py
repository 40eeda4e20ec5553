"""Sampling negatives: items that a user did not pick."""

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.data.vocabulary import UNKNOWN
from graphrec.jit import kernel


def draw_negatives(
    seen: Ragged, users: np.ndarray, num_items: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw [len(users), count] items uniformly from those outside each user's `seen` list.

    Each list must be sorted and distinct. A user who has seen every item gets `UNKNOWN`.
    """
    unseen = num_items - seen.lengths[users, None]
    positions = rng.integers(unseen.clip(1), size=(len(users), count))
    return np.where(unseen > 0, _nth_unseen(seen.values, seen.offsets, users, positions), UNKNOWN)


@kernel
def _nth_unseen(
    seen: np.ndarray, offsets: np.ndarray, users: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Map each position n to its user's n-th unseen item, counting from 0.

    It bisects, so that a user who has seen nearly everything costs no retries.
    """
    items = np.empty_like(positions)
    for row, user in enumerate(users):
        own = seen[offsets[user] : offsets[user + 1]]
        for column, position in enumerate(positions[row]):
            low, high = 0, len(own)
            while low < high:
                middle = (low + high) // 2
                if own[middle] - middle <= position:  # the unseen items below own[middle]
                    low = middle + 1
                else:
                    high = middle
            items[row, column] = position + low
    return items


@kernel
def draw_from_histories(
    items: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    targets: np.ndarray,
    chances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return [N] whether each target is in its span of `items`, and [N] other items from there.

    `chances` are [N] random numbers in [0, 1) that pick the other item. It is `UNKNOWN` if the
    target is not in the span, or if the span holds nothing else.
    """
    are_repeats, drawn = np.zeros(len(targets), np.bool_), np.full(chances.shape, UNKNOWN, np.int64)
    for row, target in enumerate(targets):
        history = items[starts[row] : starts[row] + lengths[row]]
        for item in history:
            are_repeats[row] |= item == target
        if are_repeats[row]:
            others = history[history != target]
            if len(others):
                drawn[row] = others[int(chances[row] * len(others))]
    return are_repeats, drawn


class SharedNegatives:
    """Draws one set of negatives for a whole batch, in proportion to √popularity.

    Args:
        counts: [items] popularity.
        draws: how many items to draw, with replacement.
    """

    def __init__(self, counts: np.ndarray, draws: int) -> None:
        shares = np.sqrt(counts) / np.sqrt(counts).sum()
        self.draws, self.cumulative = draws, np.cumsum(shares)[:-1]
        with np.errstate(divide="ignore"):  # an item may have all the events, or none
            self.corrections = -np.log(-np.expm1(draws * np.log1p(-shares))).astype(np.float32)
        self.last = np.flatnonzero(counts)[-1]

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct drawn items, ascending, and −log of each one's inclusion chance."""
        items = np.searchsorted(self.cumulative, rng.random(self.draws), side="right")
        items = np.unique(np.minimum(items, self.last))
        return items, self.corrections[items]
