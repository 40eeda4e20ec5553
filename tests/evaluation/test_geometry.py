import numpy as np
import pytest

from graphrec.data.ragged import Ragged
from graphrec.evaluation.geometry import envelope_radii, interest_sequences, log10_bound


def test_a_radius_reaches_the_farthest_item():
    vectors = np.array([[0, 0], [6, 8], [9, 9], [1, 0], [1, 0], [1, 3]])
    assert envelope_radii(vectors, np.array([4, 4, -1, 7, 7, 7])).tolist() == [5, 2]


def test_staying_in_a_domain_makes_no_new_sequence():
    histories = Ragged.from_lists([[0, 1, 2], [1, 3, 2], [2, 0], [0]])
    assert interest_sequences(histories, np.array([0, 0, 1, 1])) == 3


@pytest.mark.parametrize(
    ("radius", "dim", "samples"), [(0.5, 2, 10**9), (1, 1, 10**6), (2, 3, 100)]
)
def test_the_bound_is_the_least_of_the_papers_formula(radius, dim, samples):
    gain, history, patterns = 1.5, 2, 12
    r = np.geomspace(1e-4, 2 * radius * dim**0.5, 100_000)
    cells = 4 * patterns * (2 * radius * dim**0.5 / r) ** (dim * (history + 1)) * np.log(2)
    bounds = (history + 1) ** 0.5 * gain * r + np.sqrt((cells + 2 * np.log(20)) / samples)
    found = log10_bound(radius, gain, dim, history, patterns, samples)
    assert found == pytest.approx(np.log10(bounds.min()), abs=1e-3)


def test_the_bound_is_finite_at_real_sizes():
    assert 0 < log10_bound(3, 100, 128, 50, 10**7, 10**5) < 10
