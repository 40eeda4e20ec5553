import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import HeldOut
from graphrec.evaluation.intervals import auc_gain

USERS, EACH = 150, 4
OWNERS = np.arange(USERS).repeat(EACH)
EXAMPLES = Examples(None, None, None, np.zeros((USERS * EACH, 2)), OWNERS)
PAIRS = HeldOut(EXAMPLES, OWNERS, None, None)
LABELS = EXAMPLES.labels()


def scores(rng, skill):
    """A model suits some users better than others, so a user's rows are not independent."""
    suits = rng.normal(skill, 1, USERS).repeat(EACH)[:, None]
    return LABELS * suits + rng.normal(size=LABELS.shape)


def gain(ours, base, rows=slice(None)):
    labels = LABELS[rows].ravel()
    return roc_auc_score(labels, ours[rows].ravel()) - roc_auc_score(labels, base[rows].ravel())


def test_it_matches_a_full_bootstrap_over_users():
    rng = np.random.default_rng(0)
    ours, base = scores(rng, 1.2), scores(rng, 0.8)
    draws = [rng.integers(USERS, size=(USERS, 1)) * EACH + np.arange(EACH) for _ in range(300)]
    spread = np.std([gain(ours, base, rows.ravel()) for rows in draws])
    found = auc_gain(PAIRS, [ours], [base])
    assert found.mean == pytest.approx(gain(ours, base))
    assert (found.high - found.low) / 2 == pytest.approx(1.96 * spread, rel=0.15)


def test_seeds_that_disagree_widen_it():
    def width(*skills):
        ours = [scores(np.random.default_rng(1), skill) for skill in skills]
        found = auc_gain(PAIRS, ours, [scores(np.random.default_rng(2), 1)] * 3)
        return found.high - found.low

    assert width(0.4, 1, 1.6) > 2 * width(1, 1, 1)
