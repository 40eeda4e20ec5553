import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.utils import from_networkx

import graphrec
from graphrec import GraphrecError
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure, embedding_recipe
from graphrec.training.fitting import fitter_for
from graphrec_plugins.siamese import Siamese


def embed(source, method, **settings):
    return graphrec.embed(source, method, config={"embedding": {"threads": 1, **settings}})


def cosines(vectors, ids):
    rows = np.array([vectors[id] for id in ids]) - vectors.values.mean(0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows @ rows.T


def nearest_is_alike(vectors, labels):
    """The share of {id: label} whose nearest other has the same label."""
    kinds = np.array(list(labels.values()))
    return (kinds[(cosines(vectors, labels) - 2 * np.eye(len(kinds))).argmax(1)] == kinds).mean()


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("item2vec", {}),
        ("item2vec", {"window": 3}),
        ("item2vec", {"max_set": 4}),
        ("node2vec", {"p": 0.5, "q": 2}),
        ("node2vec", {"graph": "user-item"}),
        ("siamese", {}),
    ],
    ids=str,
)
def test_the_defaults_find_the_true_domains(simulator, log, method, settings):
    truth = {f"i{item}": domain for item, domain in enumerate(simulator.item_domains)}
    labels = {id: truth[id] for id in log.items.ids.to_pylist()}
    assert nearest_is_alike(embed(log, method, **settings), labels) > 0.8


def test_the_defaults_suit_a_small_catalogue_with_short_baskets(log_of):
    rng = np.random.default_rng(0)
    baskets = {f"u{n}": [f"i{n % 10}{m}" for m in rng.choice(10, 2, False)] for n in range(1000)}
    labels = {f"i{group}{member}": group for group in range(10) for member in range(10)}
    assert nearest_is_alike(embed(log_of(baskets), "item2vec"), labels) == 1


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("item2vec", {}),
        ("item2vec", {"window": 2}),
        ("item2vec", {"cbow": True, "hierarchical": True}),
        ("node2vec", {}),
        ("node2vec", {"graph": "user-item", "walks": 1}),
        ("siamese", {}),
    ],
    ids=str,
)
def test_items_that_meet_no_other_are_left_out(log, log_of, histories_of, method, settings):
    loners = {"a": ["once"], "b": ["again"] * 3, "c": ["shared"], "d": ["shared"]}
    vectors = embed(log_of(histories_of(log) | loners), method, **settings)
    assert set(vectors) == set(log.items.ids.to_pylist())
    with pytest.raises(GraphrecError, match="no two items occur together"):
        embed(log_of(loners), method, **settings)


def test_being_a_rival_in_a_group_is_not_meeting(log_of, tmp_path):
    (tmp_path / "groups.csv").write_text("item,group\na,x\nb,x\nz,x\n")
    log = log_of({"u": "ab", "v": "z"})
    assert list(embed(log, "item2vec", groups=tmp_path / "groups.csv")) == ["a", "b"]


@pytest.mark.parametrize("method", ["item2vec", "node2vec", "siamese"])
@pytest.mark.parametrize("freeze", [False, True])
def test_a_model_starts_an_item_that_met_no_other_at_the_mean(
    log, log_of, histories_of, quick, method, freeze
):
    log = log_of(histories_of(log) | {"hermit": ["lone"]})
    config = configure(quick, {"embedding.freeze": freeze, "training.epochs": 1}, embedding=method)
    table = embedding_recipe(config).build(TrainingData(log, config)).table()
    assert np.flatnonzero(~table.any(1)).tolist() == log.items.encode(["lone"]).tolist()
    model = graphrec.train(log, config=config)
    answers = [*model.recommend("hermit"), *model.similar("lone"), *model.similar("i1")]
    assert np.isfinite([each.score for each in answers]).all()


def test_item2vec_ignores_order_and_repeats_unless_it_has_a_window(log, log_of, histories_of):
    other = log_of({user: items[::-1] + items[:1] for user, items in histories_of(log).items()})
    assert np.array_equal(embed(log, "item2vec").values, embed(other, "item2vec").values)
    ordered = [embed(each, "item2vec", window=2).values for each in (log, other)]
    assert not np.allclose(*ordered)


def test_a_converted_item_draws_together_sessions_that_share_nothing_else():
    rows = [
        (f"{kind}-{session}", item, item.startswith("booked"))
        for kind in range(8)
        for session in range(100)
        for item in (f"a{kind}", f"b{kind}", f"c{kind}", f"d{kind}", f"booked{kind // 2}")
    ]
    log = graphrec.read(pd.DataFrame(rows, columns=["user", "item", "rating"]))

    def closeness(**settings):
        vectors = embed(log, "item2vec", window=1, subsample=0, **settings)
        return cosines(vectors, [f"a{kind}" for kind in range(8)])[::2, 1::2].diagonal().mean()

    assert closeness(conversion=1) > closeness() + 0.2
    with pytest.raises(GraphrecError, match="no event has a rating of 2 or more"):
        closeness(conversion=2)


@pytest.mark.parametrize("header", [True, False, ["sku no", "region"]], ids=str)
def test_negatives_from_a_group_tell_its_members_apart(simulator, log, tmp_path, header):
    groups = pd.DataFrame({"item": [f"i{n}" for n in range(200)], "market": simulator.item_domains})
    groups.to_csv(tmp_path / "markets.csv", index=False, header=header)
    ids = groups["item"][(groups["market"] == 0) & groups["item"].isin(log.items.ids.to_pylist())]
    apart = embed(log, "item2vec", groups=tmp_path / "markets.csv", group_negatives=10)
    assert cosines(apart, ids).mean() < cosines(embed(log, "item2vec"), ids).mean() - 0.05


@pytest.mark.parametrize(
    ("text", "cause"),
    [("item,group\nx,1\n", "none of its items"), ("item,group\ni1,a\ni1,b\n", "more than one")],
)
def test_groups_that_make_no_sense_are_refused(log, tmp_path, text, cause):
    (tmp_path / "groups.csv").write_text(text)
    with pytest.raises(GraphrecError, match=cause):
        embed(log, "item2vec", groups=tmp_path / "groups.csv")


@pytest.mark.parametrize("method", ["node2vec", "siamese"])
def test_every_form_of_a_graph_gives_the_same_communities(method):
    graph = nx.Graph(nx.planted_partition_graph(3, 30, 0.4, 0.02, seed=0).edges)
    graph = nx.convert_node_labels_to_integers(graph, label_attribute="old")
    labels = {node: graph.nodes[node]["old"] // 30 for node in graph}
    matrix = nx.to_scipy_sparse_array(graph)
    forms = [graph, matrix, from_networkx(graph), graphrec.InterestGraph.from_scipy(matrix)]
    first, *others = (embed(form, method) for form in forms)
    assert all(np.array_equal(other.values, first.values) for other in others)
    listed = embed(graphrec.read_edges(nx.to_pandas_edgelist(graph)), method)
    assert min(nearest_is_alike(each, labels) for each in (first, listed)) > 0.9


@pytest.mark.parametrize("method", ["node2vec", "siamese"])
def test_isolated_nodes_are_left_out_and_dead_ends_are_not(method):
    graph = nx.karate_club_graph().to_directed()
    graph.add_node("isolated")
    graph.add_edges_from([("loop", "loop"), (0, "dead end")], weight=5)
    assert set(embed(graph, method)) == {*map(str, range(34)), "dead end"}


def test_a_method_that_cannot_embed_this_says_so(log):
    with pytest.raises(GraphrecError, match="learns from a log"):
        embed(nx.path_graph(3), "item2vec")
    with pytest.raises(GraphrecError, match="no nodes"):
        embed(nx.Graph(), "node2vec")
    with pytest.raises(GraphrecError, match="learned along with a model"):
        graphrec.embed(log, "res-gcn")


def test_a_methods_missing_rows_are_left_out_and_a_wrong_count_is_named(log_of, monkeypatch):
    rows = np.array([[1.0], [np.nan], [3.0]])
    monkeypatch.setattr(Siamese, "item_vectors", lambda self, data: rows)
    assert list(embed(log_of({"u": "abc"}), "siamese")) == ["a", "c"]
    with pytest.raises(GraphrecError, match=r"shape \(3, 1\), not \(2, dim\)"):
        embed(log_of({"u": "ab"}), "siamese")


@pytest.mark.parametrize("freeze", [False, True])
def test_a_model_moves_pretrained_vectors_unless_they_are_frozen(log, quick, freeze):
    config = configure(quick, {"embedding.freeze": freeze}, embedding="siamese", device="cpu")
    trainer = fitter_for(TrainingData(log, config))
    before = trainer.network.embedding.table()
    trainer.fit()
    assert torch.equal(trainer.network.embedding.table(), before) == freeze
