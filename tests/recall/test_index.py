import logging
import re
import subprocess
import sys

import numpy as np
import pytest

from graphrec.config import IndexSettings
from graphrec.data.ragged import Ragged
from graphrec.recall import index as indexes
from graphrec.recall.filters import ItemFilter

KINDS = ["hnsw", "ivf", "lsh"]


def directions(count, seed):
    rng, centres = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(40, 16))
    points = centres[rng.integers(40, size=count)] + 0.7 * rng.normal(size=(count, 16))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


VECTORS, QUERIES, FRESH = directions(4000, 1), directions(200, 2), directions(200, 3)
ANY = ItemFilter.after(Ragged.from_lists([[]] * 200), False)


def brute_force(queries, k, seen=None, allowed=None):
    scores = queries @ VECTORS.T
    if allowed is not None:
        scores[:, ~allowed] = -np.inf
    if seen is not None:
        scores[seen.owners(), seen.values] = -np.inf
    return [[n for n in np.argsort(-row)[:k] if row[n] > -np.inf] for row in scores]


def built(kind, recall=0.95):
    return indexes.build_index(VECTORS, IndexSettings(kind=kind, recall=recall), QUERIES, ANY)


def recall_of(index, queries, k):
    found, truth = index.search(queries, k, ANY).items, brute_force(queries, k)
    return np.mean([len({*found[row]} & {*truth[row]}) / k for row in range(len(queries))])


@pytest.mark.parametrize("share", [None, 0.5, 0.001, 0])
def test_exact_search_in_blocks_matches_brute_force(monkeypatch, share):
    monkeypatch.setattr(indexes, "_SCORES_PER_BLOCK", 200 * 333)
    allowed = None if share is None else np.random.default_rng(0).random(4000) < share
    seen = Ragged.from_lists(np.array(brute_force(QUERIES, 6))[:, ::2])
    found = built("exact").search(QUERIES, 7, ItemFilter.after(seen, False, allowed)).items
    assert [found[row].tolist() for row in range(200)] == brute_force(QUERIES, 7, seen, allowed)


@pytest.mark.parametrize("kind", KINDS)
def test_the_printed_recall_is_true_and_holds_for_other_queries(kind, caplog):
    with caplog.at_level(logging.INFO, "graphrec"):
        index = indexes.open_index(VECTORS, built(kind).arrays())
    printed = float(re.search(rf"{kind} index of 4,000 items: .* (\S+) at 100", caplog.text)[1])
    assert printed == pytest.approx(recall_of(index, QUERIES, 100), abs=1e-3)
    assert min(recall_of(index, FRESH, k) for k in (10, 100)) >= 0.945


def test_a_lower_recall_costs_less():
    assert built("ivf", 0.5).effort < built("ivf", 0.99).effort


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("share", "k"), [(1, 300), (0.6, 100), (0.002, 20), (1, 5000)])
def test_filters_leave_k_results_or_all_there_are(kind, share, k):
    """With so little effort, IVF finds fewer than k and pads with −1."""
    allowed = np.random.default_rng(0).random(4000) < share
    seen = Ragged.from_lists(brute_force(QUERIES, 5))
    found = built(kind, 0.05).search(QUERIES, k, ItemFilter.after(seen, False, allowed))
    for row in range(0, 200, 20):
        eligible, items = {*np.flatnonzero(allowed)} - {*seen[row]}, found.items[row]
        assert {*items} <= eligible
        assert len({*items}) == len(items) == min(k, len(eligible))
    products = (QUERIES[found.items.owners()] * VECTORS[found.items.values]).sum(1)
    np.testing.assert_allclose(found.scores, products, atol=1e-5)


@pytest.mark.parametrize(("limits", "kind"), [((3999, 4000), "hnsw"), ((10, 3999), "ivf")])
def test_the_size_chooses_the_kind(monkeypatch, limits, kind):
    assert not built("auto").arrays()
    monkeypatch.setattr(indexes, "MOST_FOR_EXACT", limits[0])
    monkeypatch.setattr(indexes, "MOST_FOR_HNSW", limits[1])
    assert kind.upper() in type(built("auto").index).__name__


@pytest.mark.parametrize("order", ["faiss, torch", "torch, faiss"])
def test_faiss_and_torch_load_in_either_order(order):
    program = f"""import {order}
x = torch.eye(300) @ torch.eye(300)
index = faiss.IndexFlatIP(300); index.add(x.numpy())
print(index.search(x.numpy(), 1)[1].sum())"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) == sum(range(300))
