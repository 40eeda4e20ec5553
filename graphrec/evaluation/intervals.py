"""Bootstrap confidence intervals for the difference between two models' metrics."""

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
    """Return the gain in AUC of `ours` over `base`, with its 95% interval.

    Each is a list with one [rows, candidates] array of scores per seed, for the rows of `pairs`. To
    first order, AUC is a mean of the rows' placement values (DeLong et al. 1988), so a resample
    needs no sorting.
    """
    labels = pairs.examples.labels().ravel()
    one_group = np.zeros(len(labels), np.int8)
    new, old = ([placements(labels, s.ravel(), one_group) for s in each] for each in (ours, base))
    differences = np.subtract(new, old)
    positive = labels > 0
    by_seed = differences[:, positive].mean(1)
    class_sizes = np.where(positive, positive.sum(), (~positive).sum())
    influences = (differences.mean(0) - by_seed.mean()) / class_sizes
    return _bootstrap(by_seed, pairs.users.repeat(pairs.examples.candidates.shape[1]), influences)


def mean_gain(users: np.ndarray, differences: np.ndarray) -> Gain:
    """Return the gain in a metric that is a mean over events, with its 95% interval.

    `users` is [events], and `differences` is [seeds, events].
    """
    influences = (differences.mean(0) - differences.mean()) / len(users)
    return _bootstrap(differences.mean(1), users, influences)


def _bootstrap(by_seed: np.ndarray, users: np.ndarray, influences: np.ndarray) -> Gain:
    """Bootstrap over users, with both models judged on the same resample.

    `by_seed` is the [seeds] gains. `influences` is each row's centred contribution to the gain, so
    the error of a resample is the sum over its users' rows. With several seeds, each resample also
    gets the t-distributed error of the mean over seeds.
    """
    gain, seeds = by_seed.mean(), len(by_seed)
    influences = np.bincount(np.unique(users, return_inverse=True)[1], influences)
    rng = np.random.default_rng(0)
    errors = np.array([rng.choice(influences, len(influences)).sum() for _ in range(RESAMPLES)])
    if seeds > 1:
        errors += by_seed.std(ddof=1) / np.sqrt(seeds) * rng.standard_t(seeds - 1, RESAMPLES)
    margin = np.quantile(np.abs(errors), 0.95)
    return Gain(float(gain), float(gain - margin), float(gain + margin))
