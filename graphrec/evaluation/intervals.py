"""How sure a difference in a metric is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphrec.data.splits import HeldOut
from graphrec.evaluation.metrics import placements

RESAMPLES = 1000


@dataclass(frozen=True)
class Gain:
    """A difference in a metric and its 95% interval."""

    mean: float
    low: float
    high: float


def auc_gain(pairs: HeldOut, ours: Sequence[np.ndarray], base: Sequence[np.ndarray]) -> Gain:
    """The gain of `ours` over `base`, each a list of one score array a seed for the same rows.

    AUC is to first order a mean of the rows' placements (DeLong et al. 1988).
    """
    labels = pairs.examples.labels().ravel()
    everyone = np.zeros(len(labels), np.int8)
    differences = np.array(
        [
            placements(labels, a.ravel(), everyone) - placements(labels, b.ravel(), everyone)
            for a, b in zip(ours, base, strict=True)
        ]
    )
    positive = labels > 0
    by_seed = differences[:, positive].mean(1)
    class_sizes = np.where(positive, positive.sum(), (~positive).sum())
    pulls = (differences.mean(0) - by_seed.mean()) / class_sizes
    return _resampled(by_seed, pairs.users.repeat(pairs.examples.candidates.shape[1]), pulls)


def mean_gain(users: np.ndarray, differences: np.ndarray) -> Gain:
    """For a metric that is a mean over events, from its [seeds, events] differences."""
    pulls = (differences.mean(0) - differences.mean()) / len(users)
    return _resampled(differences.mean(1), users, pulls)


def _resampled(by_seed: np.ndarray, users: np.ndarray, pulls: np.ndarray) -> Gain:
    """Users are resampled, with both models judged on the same draw.

    A draw only reweights the rows' pulls on the gain. With several seeds, each draw also gets the
    t-distributed error of the mean over seeds.
    """
    gain, seeds = by_seed.mean(), len(by_seed)
    pulls = np.bincount(np.unique(users, return_inverse=True)[1], pulls)
    rng = np.random.default_rng(0)
    errors = np.array([rng.choice(pulls, len(pulls)).sum() for _ in range(RESAMPLES)])
    if seeds > 1:
        errors += by_seed.std(ddof=1) / np.sqrt(seeds) * rng.standard_t(seeds - 1, RESAMPLES)
    margin = np.quantile(np.abs(errors), 0.95)
    return Gain(float(gain), float(gain - margin), float(gain + margin))
