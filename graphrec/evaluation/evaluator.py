"""CTR metrics on held-out rows, with the log's real negatives or one drawn for each positive."""

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.splits import HeldOut
from graphrec.evaluation.metrics import auc, calibration, calibration_error, log_loss, per_user_auc
from graphrec.recall.popularity import Popular

OF_PROBABILITIES = (log_loss, calibration, calibration_error)


def evaluate(held_out: HeldOut, logits: np.ndarray) -> dict[str, float]:
    """Return AUCs, log loss and calibration for the [rows, candidates] `logits`.

    AUC is also given separately for cold users and cold items, which were not in training, and for
    the warm rows that have neither.
    """
    labels = held_out.examples.labels()
    users = np.repeat(held_out.users, labels.shape[1])

    def auc_of(events: np.ndarray | slice) -> float:
        return auc(labels[events].ravel(), logits[events].ravel())

    return {
        "auc": auc_of(slice(None)),
        "per_user_auc": per_user_auc(labels.ravel(), logits.ravel(), users),
        **{each.__name__: each(labels.ravel(), logits.ravel()) for each in OF_PROBABILITIES},
        "warm_auc": auc_of(~held_out.cold_users & ~held_out.cold_items),
        "cold_user_auc": auc_of(held_out.cold_users),
        "cold_item_auc": auc_of(held_out.cold_items),
    }


def popularity_auc(train: Interactions, held_out: HeldOut) -> float:
    """Return the AUC of the baseline that scores each item by its popularity in training."""
    counts = Popular(train.popularity()).predict(held_out.examples)
    return auc(held_out.examples.labels().ravel(), counts.ravel())
