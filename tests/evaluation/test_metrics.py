import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as sklearn
from sklearn.calibration import calibration_curve

from graphrec.evaluation.metrics import auc, calibration, calibration_error, log_loss, per_user_auc

# Few distinct scores, so that ties are common.
rows = st.lists(st.tuples(st.integers(0, 1), st.integers(-3, 3), st.integers(0, 4)), max_size=60)


def columns(rows):
    return np.array([(0, 0, 0), (1, 1, 0), *rows]).T


@given(rows)
def test_auc_and_log_loss(rows):
    labels, scores, _ = columns(rows)
    assert auc(labels, scores) == pytest.approx(sklearn.roc_auc_score(labels, scores))
    assert log_loss(labels, scores) == pytest.approx(sklearn.log_loss(labels, expit(scores)))


@given(rows)
def test_per_user_auc_weighs_users_by_their_rows(rows):
    labels, scores, users = columns(rows)
    judged = [users == user for user in set(users) if len(set(labels[users == user])) == 2]
    each = [sklearn.roc_auc_score(labels[own], scores[own]) for own in judged]
    expected = np.average(each, weights=[own.sum() for own in judged])
    assert per_user_auc(labels, scores, users) == pytest.approx(expected)


@pytest.mark.parametrize("labels", [[], [1, 1], [0]])
def test_one_class_has_no_auc(labels):
    labels, scores = np.array(labels), np.arange(len(labels))
    assert np.isnan(auc(labels, scores))
    assert np.isnan(per_user_auc(labels, scores, scores * 0))


def test_log_loss_of_confident_mistakes_is_finite():
    assert log_loss(np.array([0, 1]), np.array([1000, -1000], np.float32)) == 1000


def test_calibration():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=1000)
    labels = rng.random(1000) < expit(2 * logits - 1)
    real, predicted = calibration_curve(labels, expit(logits), n_bins=10, strategy="quantile")
    assert calibration_error(labels, logits) == pytest.approx(np.abs(real - predicted).mean())
    assert calibration(labels, logits) == pytest.approx(predicted.sum() / real.sum())
