"""The one top-k routine."""

import numpy as np

from graphrec.errors import GraphrecError


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """The positions of the k highest scores, best first, and of equal scores the earliest first.

    A score of −inf marks a position that is not eligible, so fewer than k may come back.
    """
    if k < 1:
        raise GraphrecError(f"k must be at least 1, not {k}")
    k = min(k, len(scores))
    threshold = np.partition(scores, -k)[-k]
    contenders = np.flatnonzero((scores >= threshold) & (scores > -np.inf))
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]
