"""Metrics of [N] labels and scores. A metric that is undefined for the given rows is NaN."""

import numpy as np
from scipy.special import expit, log_expit


def placements(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the [N] placement values: how well each row is ordered within its group.

    For a positive that is the share of its group's negatives that score lower, and for a negative
    the share of positives that score higher. Ties count half, and a group with one class gets NaN.
    The mean over either class is the AUC. `groups` are small integers from 0.
    """
    order = np.lexsort((scores, groups))
    positive, scores, groups = labels[order] > 0, scores[order], groups[order]
    starts_tie = np.ones(len(order), bool)
    starts_tie[1:] = (scores[1:] != scores[:-1]) | (groups[1:] != groups[:-1])
    ties = np.cumsum(starts_tie) - 1

    def share_below(members: np.ndarray) -> np.ndarray:
        in_tie, in_group = np.bincount(ties, members), np.bincount(groups, members)
        below = (in_tie.cumsum() - in_tie / 2)[ties] - (in_group.cumsum() - in_group)[groups]
        return below / np.where(in_group > 0, in_group, np.nan)[groups]

    shares = np.empty(len(order))
    shares[order] = np.where(positive, share_below(~positive), 1 - share_below(positive))
    return shares


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive outscores a negative."""
    return mean(placements(labels, scores, np.zeros(len(labels), np.int8))[labels > 0])


def per_user_auc(labels: np.ndarray, scores: np.ndarray, users: np.ndarray) -> float:
    """Return the mean of each user's AUC, weighted by rows. Users with one class are left out."""
    shares = placements(labels, scores, users)
    return mean(shares[~np.isnan(shares)])


def log_loss(labels: np.ndarray, logits: np.ndarray) -> float:
    return -mean(log_expit(np.where(labels > 0, logits, -logits), dtype=np.float64))


def calibration(labels: np.ndarray, logits: np.ndarray) -> float:
    """Return the predicted number of positives divided by the real number. The ideal is 1."""
    return mean(expit(logits, dtype=np.float64)) / (mean(labels) or np.nan)


def calibration_error(labels: np.ndarray, logits: np.ndarray, bins: int = 10) -> float:
    """Return the mean gap between predicted and real rates, over quantile bins of the logits."""
    if not len(labels):
        return np.nan
    bin_indices = np.searchsorted(np.quantile(logits, np.arange(1, bins) / bins), logits)
    gaps = np.bincount(bin_indices, expit(logits, dtype=np.float64) - labels)
    return float(np.abs(gaps).sum() / len(labels))


def mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else float("nan")
