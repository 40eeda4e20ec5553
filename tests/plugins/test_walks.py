import tracemalloc

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from graphrec.jit import in_threads
from graphrec_plugins.walks import Walks

BIASES = [(1, 1), (0.25, 0.25), (4, 0.5), (0.5, 4), (1e-6, 1), (1e6, 1), (1, 1e-6), (1, 1e6)]
BIASES += [(1e6, 1e6), (1e-6, 1e-6), (1e9, 1e-9)]


def walks_on(matrix, *arguments, **options):
    walks = Walks(scipy.sparse.csr_array(matrix), *arguments, **options)
    return [chunk[row].tolist() for chunk in walks for row in range(len(chunk))]


def uneven_graph(weighted, directed):
    """A hub, a leaf, a loop and some triangles, so that every way of proposing a step is used."""
    rng = np.random.default_rng(1)
    edges = rng.random((9, 9)) < 0.25
    edges[0], edges[:, 0], edges[3, 3] = True, True, True
    edges[8, 1:], edges[1:, 8], edges[0, 0] = False, False, False
    weights = edges * (rng.choice([0.5, 1, 7], edges.shape) if weighted else 1.0)
    return weights if directed else np.maximum(weights, weights.T)


def exact_steps(weights, p, q):
    """[t, v, x]: the chance of x after t and v, from the paper's formula."""
    bias = np.where(weights > 0, 1, 1 / q)
    np.fill_diagonal(bias, 1 / p)
    scores = bias[:, None, :] * weights[None, :, :]
    return scores / scores.sum(2, keepdims=True)


def assert_drawn_from(counts, chances):
    trials = counts.sum(-1, keepdims=True)
    tails = np.minimum(binom.cdf(counts, trials, chances), binom.sf(counts - 1, trials, chances))
    assert tails.min() > 1e-6


@pytest.mark.parametrize(("p", "q"), BIASES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_steps_have_the_exact_probabilities(p, q, weighted, directed):
    weights = uneven_graph(weighted, directed)
    chunks = Walks(scipy.sparse.csr_array(weights), 20_000, 4, p, q)
    nodes = np.concatenate([chunk.values for chunk in chunks]).reshape(-1, 4)
    firsts, later = np.zeros((9, 9)), np.zeros((9, 9, 9))
    np.add.at(firsts, tuple(nodes[:, :2].T), 1)
    np.add.at(later, tuple(np.concatenate([nodes[:, :3], nodes[:, 1:]]).T), 1)
    assert_drawn_from(firsts, weights / weights.sum(1, keepdims=True))
    assert_drawn_from(later, exact_steps(weights, p, q))


@given(st.integers(0, 10**6), st.sampled_from(BIASES), st.booleans())
def test_walks_follow_edges_until_a_dead_end(seed, biases, weighted):
    rng = np.random.default_rng(seed)
    weights = (rng.random((7, 7)) < 0.25) * (10 ** rng.uniform(-9, 9, (7, 7)) if weighted else 1.0)
    walks = walks_on(weights, 5, 12, *biases, seed)
    assert sorted(walk[0] for walk in walks) == sorted([*range(7)] * 5)
    for walk in walks:
        assert weights[walk[:-1], walk[1:]].all()
        assert len(walk) == 12 or not weights[walk[-1]].any()


def test_a_walk_ends_at_a_dead_end_and_an_isolated_node_takes_no_step():
    assert sorted(walks_on([[0, 1, 0], [0, 0, 0], [0, 0, 0]], 1, 80, 2, 3)) == [[0, 1], [1], [2]]


def test_a_large_star_takes_linear_memory():
    star = nx.to_scipy_sparse_array(nx.star_graph(50_000))
    walks_on(star[:3, :3], 1, 5, 1e6, 1e6)  # compiling would count
    tracemalloc.start()
    counts = Walks(star, 1, 20, 1e6, 1e6).counts()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert counts[0] == counts[1:].sum() == 10 * 50_001
    assert peak < 100 * star.nnz


def test_a_seed_gives_the_same_walks_on_one_thread_and_on_four():
    def nodes(seed, threads):
        walks = Walks(scipy.sparse.csr_array(uneven_graph(True, False)), 400, 80, 0.5, 2, seed)
        assert len(walks) > 4
        return np.concatenate(in_threads(lambda n: walks[n].values, range(len(walks)), threads))

    assert np.array_equal(nodes(0, 1), nodes(0, 4))
    assert not np.array_equal(nodes(0, 1), nodes(1, 1))
