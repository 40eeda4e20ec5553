"""How tightly each interest domain's vectors cluster, and the paper's generalisation bound."""

from math import log

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.graph.domains import NO_DOMAIN

CONFIDENCE = 0.95


def envelope_radii(vectors: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Return each domain's radius: the largest distance of one of its vectors from their mean.

    `vectors` is [items, dim] and `domains` is [items]. Items with `NO_DOMAIN` are ignored.
    """
    vectors = vectors[domains != NO_DOMAIN]
    _, groups, sizes = np.unique(domains[domains != NO_DOMAIN], False, True, True)
    centres, radii = np.zeros((len(sizes), vectors.shape[1])), np.zeros(len(sizes))
    np.add.at(centres, groups, vectors / sizes[groups, None])
    np.maximum.at(radii, groups, np.linalg.norm(vectors - centres[groups], axis=1))
    return radii


def rms_radius(vectors: np.ndarray) -> float:
    """Return the vectors' root mean square distance from their mean, as a scale for the radii."""
    return float(np.sqrt(vectors.var(0).sum()))


def interest_sequences(histories: Ragged, domains: np.ndarray) -> int:
    """Count the distinct sequences of domains in the histories, with consecutive repeats merged."""
    visited = Ragged(domains[histories.values], histories.offsets)
    is_move = (visited.positions() == 0) | (visited.values != np.roll(visited.values, 1))
    moves = visited.where(is_move)
    return len({moves[row].tobytes() for row in range(len(moves))})


def log10_bound(
    radius: float, gain: float, dim: int, history: float, patterns: float, samples: int
) -> float:
    """log₁₀ of the paper's bound on |expected − empirical loss|, at its best r.

    Args:
        radius: R_max.
        gain: ‖W‖ᴰ, the layers' mean spectral norm to the power of their number.
        history: T·p, the events in a history.
        patterns: N_z·N_S, the domains times the interest sequences.
    """
    diameter = 2 * max(radius, 1e-12) * np.sqrt(dim)
    log_r = log(diameter) - np.append(0, np.geomspace(1e-6, 20, 2000))  # beyond it, one ball covers
    cells = log(4 * patterns * log(2)) + dim * (history + 1) * (log(diameter) - log_r)
    sampling = (np.logaddexp(cells, log(-2 * log(1 - CONFIDENCE))) - log(samples)) / 2
    robustness = log(np.sqrt(history + 1) * gain) + log_r
    return float(np.logaddexp(robustness, sampling).min() / log(10))
