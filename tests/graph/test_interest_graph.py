import networkx
import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphrec import GraphrecError, InterestGraph


def dense(graph):
    return graph.to_scipy().toarray()


def counted_naively(sequences, num_items, window):
    counts = np.zeros((num_items, num_items))
    for items in sequences:
        for here, i in enumerate(items):
            for there, j in enumerate(items):
                counts[i, j] += i != j and abs(here - there) <= window
    return counts


def test_by_hand():
    graph = InterestGraph.from_sequences([[0, 1, 2, 1], [2, 0], []], num_items=4, window=1)
    assert dense(graph).tolist() == [[0, 1, 1, 0], [1, 0, 2, 0], [1, 2, 0, 0], [0, 0, 0, 0]]


@given(st.lists(st.lists(st.integers(0, 11), max_size=15)), st.integers(1, 4), st.integers(1, 13))
def test_each_row_keeps_its_k_largest_counts(sequences, window, k):
    counts = counted_naively(sequences, 12, window)
    kept = dense(InterestGraph.from_sequences(sequences, 12, window, k))
    np.testing.assert_array_equal(kept[kept > 0], counts[kept > 0])
    np.testing.assert_array_equal(np.sort(kept)[:, -k:], np.sort(counts)[:, -k:])
    assert ((kept > 0).sum(1) <= k).all()


def test_threads_change_nothing(monkeypatch):
    sequences = np.random.default_rng(0).zipf(1.3, (300, 20)) % 150
    whole = dense(InterestGraph.from_sequences(sequences))
    monkeypatch.setattr("graphrec.graph.cooccurrence._EVENTS_PER_TASK", 100)
    np.testing.assert_array_equal(dense(InterestGraph.from_sequences(sequences)), whole)


def test_ties_follow_the_seed_and_not_id_order():
    star = [[0, leaf] for leaf in range(1, 1001)]
    first, again, other = (
        set(InterestGraph.from_sequences(star, k=100, seed=seed).neighbours[0])
        for seed in (1, 1, 2)
    )
    assert first == again
    assert len(first & other) < 25
    assert np.mean(list(first)) == pytest.approx(500, abs=90)


def test_ties_follow_raw_ids_and_not_their_numbering(log_of):
    star = {f"u{n}": ["hub", f"leaf{n}"] for n in range(50)}
    chosen = []
    for log in (log_of(star), log_of({**star, "x": ["a", "b", "c"]})):
        row = InterestGraph.from_log(log).neighbours[log.items.encode(["hub"])[0]]
        chosen.append(log.items.decode(row).to_pylist())
    assert chosen[0] == chosen[1]


def test_padding_is_skipped():
    padded = InterestGraph.from_sequences(torch.tensor([[0, 1, 2], [3, 0, 1]]), padding_idx=0)
    np.testing.assert_array_equal(dense(padded), counted_naively([[1, 2], [3, 1]], 4, 2))


@pytest.mark.parametrize("form", ["scipy", "pyg", "networkx"])
def test_round_trips(log, form):
    graph = InterestGraph.from_log(log, k=3)
    back = getattr(InterestGraph, f"from_{form}")(getattr(graph, f"to_{form}")())
    np.testing.assert_array_equal(dense(back), dense(graph))


def test_directions_follow_each_library():
    graph = InterestGraph.from_scipy(np.array([[0, 5, 0], [0, 0, 0], [0, 0, 0]]))
    assert graph.to_pyg().edge_index.tolist() == [[1], [0]]
    assert list(graph.to_networkx().edges(data="weight")) == [(0, 1, 5)]
    assert graph.to_pyg().num_nodes == len(graph.to_networkx()) == 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: InterestGraph.from_sequences([[0, 5]], num_items=5), "index 5 is outside"),
        (lambda: InterestGraph.from_sequences([[0, -1]]), "index -1 is outside"),
        (lambda: InterestGraph.from_sequences([["a", "b"]]), "integer item indices"),
        (lambda: InterestGraph.from_sequences([[0, 1]], k=0), "at least 1"),
        (lambda: InterestGraph.from_scipy(scipy.sparse.eye(2, 3)), "square"),
        (lambda: InterestGraph.from_scipy(-scipy.sparse.eye(2)), "positive"),
        (lambda: InterestGraph.from_networkx(networkx.Graph([("a", "b")])), "indices"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(GraphrecError, match=message):
        build()
