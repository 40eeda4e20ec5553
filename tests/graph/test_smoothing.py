import numpy as np
import pandas as pd
import pytest
import torch

import graphrec
from graphrec.data.fit_features import fit_features
from graphrec.data.io.catalogue import with_features
from graphrec.graph import smoothing
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure, embedding_recipe, resolve


def test_it_is_the_documented_product():
    sequences, size = np.random.default_rng(0).integers(50, size=(60, 5)), 50
    Z = np.zeros((size, size))
    for items in sequences:
        for (a, i), (b, j) in ((x, y) for x in enumerate(items) for y in enumerate(items)):
            Z[i, j] += abs(a - b) ** -0.5 if i != j else 0
    assert (Z > 0).sum(1).max() <= 32
    values, vectors = np.linalg.eigh(Z / np.sqrt(np.outer(Z.sum(1), Z.sum(1))))
    positions = vectors * values**2
    positions /= np.linalg.norm(positions, axis=1, keepdims=True)
    cosines = positions @ positions.T
    N = (cosines >= np.sort(cosines)[:, -4, None]) & (cosines > 1e-3)
    product = (Z / Z.sum(1, keepdims=True) + 0.3 * np.eye(size)) @ (N / N.sum(1, keepdims=True))
    found = graphrec.smooth_graph(sequences, size, k=size).to_scipy().toarray()
    np.testing.assert_allclose(found, product / 1.3, atol=1e-4)


def domain_shares(graph, domains):
    same = domains[graph.neighbours.owners()] == domains[graph.neighbours.values]
    return graph.weights[same].sum() / graph.weights.sum()


@pytest.mark.parametrize("search", ["no attributes", "exact", "along edges"])
def test_its_neighbours_share_a_domain_more_often_than_raw_ones(search, monkeypatch):
    monkeypatch.setattr(smoothing, "MAX_ITEMS_TO_SCAN", 0 if search == "along edges" else 10**6)
    simulator = graphrec.Simulator(events=20_000, items=2000, domains=10)
    log = simulator.log()
    if search != "no attributes":  # exact search needs some; these say nothing of the domains
        items = pd.DataFrame({"item": log.items.ids.to_pylist(), "brand": "a"})
        items.loc[::2, "brand"] = "b"
        log = fit_features(with_features(log, configure({"items.kinds.brand": "category"}), items))
    domains = simulator.item_domains[[int(item[1:]) for item in log.items.ids.to_pylist()]]
    raw, smooth = graphrec.InterestGraph.from_log(log, 20, 16), graphrec.smooth_graph(log, k=16)
    assert smooth.neighbours.lengths.max() == 16
    assert domain_shares(smooth, domains) > domain_shares(raw, domains) + 0.1


@pytest.mark.parametrize(("limit", "is_scanned"), [(200, True), (199, False)])
def test_attributes_place_an_item_that_no_event_links(limit, is_scanned, monkeypatch):
    """Only in a catalogue small enough for exact search. A larger one is searched along edges."""
    monkeypatch.setattr(smoothing, "MAX_ITEMS_TO_SCAN", limit)
    events = pd.DataFrame({"user": range(200), "item": range(200)})
    items = events.assign(brand=events["item"] % 4).drop(columns="user").astype(str)
    log = fit_features(with_features(events, configure({"items.kinds.brand": "category"}), items))
    brands = log.items.ids.cast("int64").to_numpy() % 4
    graph = graphrec.smooth_graph(log)
    assert domain_shares(graph, brands) == pytest.approx(1)
    has_other_neighbours = graph.neighbours.lengths > 1
    assert has_other_neighbours.tolist() == [is_scanned] * 200
    assert graphrec.smooth_graph(graphrec.read(events)).num_edges == 0


@pytest.mark.parametrize("sequences", [[[0]], [[0, 1]], [[], [2, 2]]])
def test_tiny_logs_have_a_graph(sequences):
    assert np.isfinite(graphrec.smooth_graph(sequences).weights).all()


def test_res_reads_the_graph_settings_and_a_step_touches_only_its_neighbours(log):
    config = resolve({"graph.k": 5}, model="din")
    items = embedding_recipe(config).build(TrainingData(log, config))
    vectors = items(torch.tensor([4]).repeat(2))
    vectors.sum().backward()
    assert items.basis.grad.coalesce().indices().numel() == 5
    assert (vectors == 0).any() and (items.table() != 0).all()
    assert resolve(model="din", embedding="res-gcn").graph.k == 8
