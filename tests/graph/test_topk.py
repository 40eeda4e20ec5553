import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrec.data.ragged import Ragged
from graphrec.graph.topk import top_k

rows = st.lists(st.lists(st.sampled_from([-np.inf, -1.5, 0, 1, 2, 7]), max_size=30), max_size=4)


@given(rows, st.integers(1, 40))
def test_matches_a_stable_sort_of_each_row(rows, k):
    lengths = np.array([len(row) for row in rows], int)
    scores = Ragged.from_lengths(np.array([x for row in rows for x in row], float), lengths)
    found = top_k(scores, k)
    for number, row in enumerate(rows):
        eligible = [place for place, score in enumerate(row) if score > -np.inf]
        expected = sorted(eligible, key=lambda place, row=row: -row[place])[:k]
        assert (found[number] - scores.offsets[number]).tolist() == expected


def test_threads_share_out_the_rows(monkeypatch):
    monkeypatch.setattr("graphrec.graph.topk.cores", lambda: 3)
    scores = np.random.default_rng(0).integers(1000, size=(7, 1 << 17)).astype(np.float32)
    found = top_k(Ragged.from_matrix(scores), 200).values.reshape(7, -1) % (1 << 17)
    np.testing.assert_array_equal(found, np.argsort(-scores, kind="stable")[:, :200])
