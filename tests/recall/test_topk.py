import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from graphrec.recall.topk import top_k


@given(st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 2.5]), min_size=1), st.integers(1, 12))
def test_it_is_the_head_of_a_stable_sort_of_the_eligible(scores, k):
    eligible = [place for place, score in enumerate(scores) if score > -np.inf]
    assert top_k(np.array(scores), k).tolist() == sorted(eligible, key=lambda n: -scores[n])[:k]
