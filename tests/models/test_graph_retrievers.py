from itertools import combinations

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

import graphrec
from graphrec.data.query import Query
from graphrec.data.ragged import Ragged


@pytest.fixture(scope="module")
def small():
    return graphrec.Simulator(events=500, items=40, domains=4).log()


def fitted(log, name, **settings):
    return graphrec.train(log, config={"model": {"name": name, **settings}})


def matrix(model):
    edges, size = model.retriever.edges, len(model.items)
    weights = np.zeros((size, size))
    weights[edges.items.owners(), edges.items.values] = edges.scores
    return weights


def scores_after(model, history):
    every = Ragged.from_matrix(np.arange(len(model.items))[None])
    return model.retriever.scores(Query.of_histories(Ragged.from_lists([history]))).at(every)


def sequences(log):
    return [log.sequences[user].tolist() for user in range(len(log.users))]


@pytest.mark.parametrize("repeats", [True, False])
def test_graph_matches_its_formula(small, repeats, monkeypatch):
    monkeypatch.setattr("graphrec.data.interactions.COMMON_REPEAT_RATE", 0 if repeats else 1)
    settings = {"window": 3, "decay": 0.7, "backward": 0.3, "damping": 0.2, "source_damping": 0.6}
    model, counts = fitted(small, "graph", recency=2, **settings), small.item_counts
    forward = np.zeros((40, 40))
    for items in sequences(small):
        for (early, i), (late, j) in combinations(enumerate(items), 2):
            forward[i, j] += (late - early) ** -0.7 * (late - early <= 3 and (repeats or i != j))
    expected = (forward + 0.3 * forward.T) / np.outer(counts**0.6, counts**0.2)
    np.testing.assert_allclose(matrix(model), expected, rtol=1e-5)

    reached = (expected[[5, 9, 2]].T @ [1 / 9, 1 / 4, 1]) / (1 / 9 + 1 / 4 + 1)
    by_popularity = -1 / (1 + counts)
    wanted = np.where(reached > 0, reached, by_popularity)
    np.testing.assert_allclose(scores_after(model, [5, 9, 2]), wanted, rtol=1e-5)

    pruned = matrix(fitted(small, "graph", neighbours=4, **settings))
    np.testing.assert_allclose(np.sort(pruned)[:, -4:], np.sort(expected)[:, -4:], rtol=1e-5)
    assert (pruned > 0).sum(1).max() == 4


def test_direction_counts_and_popular_items_fill_the_rest(log_of):
    model = fitted(log_of({"u": "abc", "v": "z", "w": "z", "x": "y"}), "graph")
    found = model.recommend(history=["b"])
    assert [(each.item, each.popular) for each in found] == [
        ("c", False),
        ("a", False),
        ("z", True),
        ("y", True),
    ]


def test_swing_matches_its_formula(small, monkeypatch):
    monkeypatch.setattr("graphrec.models.retrievers.swing._ITEMS_PER_TASK", 7)
    expected = np.zeros((40, 40))
    for u, v in combinations(map(set, sequences(small)), 2):
        for i, j in combinations(u & v, 2):
            expected[[i, j], [j, i]] += (len(u) * len(v)) ** -0.5 / (2 + len(u & v))
    found = matrix(fitted(small, "swing", alpha=2, damping=0.5))
    np.testing.assert_allclose(found, expected / small.item_counts**0.5, rtol=1e-5)


def test_swing_consults_a_bounded_sample_of_a_hubs_users(log_of):
    log = log_of(dict.fromkeys(range(3000), "ab"))
    pairs = 10 * 9 / 2
    found = matrix(fitted(log, "swing", max_users=10, alpha=1, damping=0))
    assert found[0, 1] == pytest.approx(pairs / 2 / (1 + 2))


@pytest.mark.parametrize(("backward", "tolerance", "error"), [(0.25, 1e-9, 1e-5), (0, 1e-4, 2e-3)])
def test_ppr_matches_networkx(log_of, backward, tolerance, error):
    rng = np.random.default_rng(0)
    log = log_of({user: [*rng.integers(25, size=4), "end"][: 3 + user % 3] for user in range(40)})
    model = fitted(log, "ppr", restart=0.2, tolerance=tolerance, backward=backward, recency=1)
    graph = nx.from_numpy_array(matrix(model), create_using=nx.DiGraph)
    assert (min(degree for _, degree in graph.out_degree) == 0) == (backward == 0)
    ranks = nx.pagerank(graph, 0.8, personalization={3: 1 / 2, 11: 1}, tol=1e-12, max_iter=500)
    scores = scores_after(model, [3, 11]).clip(0)
    np.testing.assert_allclose(scores / scores.sum(), list(ranks.values()), atol=error)


@pytest.mark.parametrize("name", ["graph", "swing", "ppr"])
def test_a_hub_and_a_bot_leave_the_graph_small(name):
    """Every pair of the hub's users, or of the bot's items, would be a billion."""
    size = 50_000
    users = np.r_[np.arange(size).repeat(2), np.full(size, size)]
    items = np.r_[np.c_[np.full(size, size), np.arange(size) % 999].ravel(), np.arange(size)]
    model = fitted(pa.table({"user": users, "item": items}), name)
    assert model.retriever.edges.items.lengths.max() <= 100
    assert model.recommend(history=[3], k=1)[0].popular is False
    assert len(model.recommend(size)) == 1


def test_popular_orders_by_events(log_of):
    model = fitted(log_of({"u": "abc", "v": "bc", "w": "c", "x": "d"}), "popular")
    assert model.recommend("x") == [("c", 3), ("b", 2), ("a", 1)]
    assert model.recommend("x", k=1, block=["c"]) == [("b", 2)]
