import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import graphrec
from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.data.sampling.negatives import draw_negatives
from graphrec.data.vocabulary import Vocabulary

ITEMS = Vocabulary.counting(10)
sequences = st.lists(st.lists(st.integers(-1, 9), max_size=12), min_size=1, max_size=6)


@given(sequences, st.integers(1, 5))
def test_a_history_is_the_latest_known_items_before_its_event(lists, limit):
    examples = Examples.of_rows(Interactions.of_indices(Ragged.from_lists(lists), ITEMS))
    histories = examples.histories(limit)
    found = [(histories[n].tolist(), examples.candidates[n, 0]) for n in range(len(examples))]
    assert found == [
        ([earlier for earlier in items[:place] if earlier != -1][-limit:], item)
        for items in lists
        for place, item in enumerate(items)
    ]


@given(sequences)
def test_sets(lists):
    sets = Ragged.from_lists(lists).as_sets()
    assert [sets[row].tolist() for row in range(len(sets))] == [sorted(set(x)) for x in lists]


def test_negatives_are_uniform_over_the_unseen():
    seen = Ragged.from_lists([[0, 3, 4, 9], range(1, 10)])
    drawn = draw_negatives(seen, np.array([0, 1]), 10, 6000, np.random.default_rng(0))
    items, counts = np.unique(drawn[0], return_counts=True)
    assert items.tolist() == [1, 2, 5, 6, 7, 8]
    assert chisquare(counts).pvalue > 0.01
    assert set(drawn[1]) == {0}


def test_a_pre_joined_history_has_every_column_and_no_later_time():
    shown = {"user": "u", "item": [*"xyz"], "history": "a b", "event_type": ["click", "buy", "buy"]}
    log = graphrec.read(pd.DataFrame(shown | {"time": ["2024-03-01", "2024-03-02", "2024-03-03"]}))
    query = Examples.of_rows(log).query(10)
    assert query.times.tolist() == [log.rows.time[0]] * 6
    assert (query.weights.tolist(), query.types.tolist()) == ([1] * 6, [-1] * 6)
