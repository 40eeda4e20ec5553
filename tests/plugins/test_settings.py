"""Event weights and each setting of the three methods take effect, or are refused."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphrec
from graphrec import GraphrecError, registry
from graphrec.data.ragged import Ragged
from graphrec.models.recipes import Pretrained
from graphrec_plugins.skipgram.corpus import SequenceCorpus
from graphrec_plugins.skipgram.trainer import SkipGram

METHODS = ["item2vec", "node2vec", "siamese"]
CHANGES = {
    "dim": 7, "epochs": 3, "learning_rate": 0.01, "negatives": 2, "noise_exponent": 0.1,
    "subsample": 0.002, "hierarchical": True, "cbow": True, "window": 2, "max_set": 3,
    "conversion": 1, "p": 0.3, "q": 3, "walks": 2, "length": 9, "graph": "user-item",
}  # fmt: skip


def embed(source, method, graph_settings=(), **settings):
    config = {"embedding": {"threads": 1, **settings}, "graph": dict(graph_settings)}
    return graphrec.embed(source, method, config=config)


def with_field(log, name, values):
    return log.with_rows(replace(log.rows, **{name: np.asarray(values, np.float32)}))


def leaning(vectors):
    """How much nearer each x is to its a than to its b, in cosine."""
    x, a, b = (np.array([vectors[f"{kind}{n}"] for n in range(10)]) for kind in "xab")
    x, a, b = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (x, a, b))
    return (x * (a - b)).sum(1).mean()


@pytest.fixture(scope="module")
def torn():
    """Each x occurs as often with its a and that one's friends as with its b and theirs."""
    rng = np.random.default_rng(0)
    rows = [
        (f"{side}{n}-{user}", item, 1.6e9 + (side == "b") * 100 * 86_400)
        for n in range(10)
        for side in "ab"
        for user in range(20)
        for item in rng.permutation([f"x{n}", f"{side}{n}", f"{side}{n}-friend{user % 3}"])
    ]
    return graphrec.read(pd.DataFrame(rows, columns=["user", "item", "time"]))


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("item2vec", {}),
        ("item2vec", {"window": 2}),
        ("item2vec", {"cbow": True}),
        ("siamese", {}),
        ("node2vec", {}),
        ("node2vec", {"graph": "user-item", "walks": 2}),
    ],
    ids=str,
)
def test_an_item_leans_to_where_its_heavy_events_are(torn, method, settings):
    items, users = torn.items.decode(torn.sequences.values), torn.sequences.owners()
    events = list(zip(items.to_pylist(), torn.users.decode(users).to_pylist(), strict=True))

    def leaning_to(side):
        weights = [20 if item[0] == "x" and user[0] == side else 1 for item, user in events]
        return leaning(embed(with_field(torn, "weight", weights), method, **settings))

    assert leaning_to("a") > 0.02
    assert leaning_to("b") < -0.02


def test_old_events_fade_in_the_user_item_graph(torn):
    settings = {"graph": "user-item", "walks": 2}
    assert abs(leaning(embed(torn, "node2vec", **settings))) < 0.1
    assert leaning(embed(torn, "node2vec", {"half_life": 20}, **settings)) < -0.2


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_pair_counts_for_the_geometric_mean_of_its_weights(shuffled):
    """At a tiny rate, an output row gains its partner's input row each time the pair is learned."""
    weights = np.tile(np.float32([1, 1, 1, 9, 0.25, 1]), 4000)
    sequences = Ragged.from_lists([[0, 1], [2, 3], [4, 5]] * 4000)
    corpus = SequenceCorpus(sequences, 6, shuffled=shuffled, weights=weights)
    fitted = SkipGram(epochs=2, learning_rate=1e-9, subsample=0).fit(corpus, 1)
    gains = np.linalg.lstsq(fitted.vectors.T, fitted.outputs.T, rcond=None)[0]
    counts = gains[[1, 0, 3, 2, 5, 4], range(6)]
    assert counts / counts[0] == pytest.approx([1, 1, 3, 3, 0.5, 0.5], rel=0.06)


@pytest.mark.parametrize("method", ["item2vec", "siamese"])
def test_equal_weights_change_nothing(log, method):
    weighted = with_field(log, "weight", np.full(len(log), 3))
    assert np.array_equal(embed(weighted, method).values, embed(log, method).values)


def test_in_a_set_an_item_has_its_heaviest_events_weight(log_of):
    once = with_field(log_of({"u": "abc", "v": "ca"}), "weight", [5, 1, 2, 1, 3])
    repeated = with_field(log_of({"u": "cabac", "v": "ac"}), "weight", [2, 1, 1, 5, 1, 3, 1])
    values = [
        embed(each, "item2vec").values
        for each in (once, repeated, once.with_rows(replace(once.rows, weight=None)))
    ]
    assert np.array_equal(values[0], values[1])
    assert not np.array_equal(values[0], values[2])


@pytest.mark.parametrize("method", METHODS)
def test_every_setting_changes_the_vectors_or_is_refused(log, method):
    log = with_field(log, "rating", np.arange(len(log)) % 5 == 0)
    own = registry.embeddings[method].model_fields.keys() - Pretrained.model_fields.keys()
    quick = {"epochs": 2} | ({"walks": 1} if method == "node2vec" else {})
    usual = embed(log, method, **quick).values
    for key in own - {"threads", "groups", "group_negatives"}:
        settings = quick | {key: CHANGES[key]}
        if method == "siamese" and key in ("cbow", "hierarchical"):
            with pytest.raises(GraphrecError, match=key):
                embed(log, method, **settings)
        else:
            assert not np.array_equal(embed(log, method, **settings).values, usual), key


def test_the_number_of_group_negatives_matters(log, tmp_path):
    (groups := tmp_path / "groups.csv").write_text("item,group\ni1,x\ni2,x\n")
    few, many = (embed(log, "item2vec", groups=groups, group_negatives=n).values for n in (1, 4))
    assert not np.array_equal(few, many)
    with pytest.raises(GraphrecError, match=r"embedding\.groups has no effect"):
        embed(log, "item2vec", groups=groups, group_negatives=0)


@pytest.mark.parametrize(
    ("method", "others", "key", "value"),
    [
        ("item2vec", {"window": 3}, "max_set", 4),
        ("item2vec", {}, "group_negatives", 4),
        ("item2vec", {"negatives": 0, "hierarchical": True}, "noise_exponent", 0),
        ("node2vec", {"negatives": 0, "hierarchical": True}, "noise_exponent", 0),
        ("node2vec", {"length": 2}, "p", 4),
        ("node2vec", {"length": 2}, "q", 4),
    ],
    ids=str,
)
def test_a_setting_that_cannot_matter_is_refused_and_not_searched(log, method, others, key, value):
    with pytest.raises(GraphrecError, match=rf"embedding\.{key} has no effect"):
        embed(log, method, **others, **{key: value})
    recipe = registry.embeddings[method].parse(others)
    assert f"embedding.{key}" not in recipe.space()
    assert len(embed(log, method, epochs=1, **others, **{key: getattr(recipe, key)}))


@pytest.mark.parametrize(
    ("method", "setting", "cause"),
    [
        ("node2vec", {"graph": "user-item"}, r"embedding\.graph has no effect"),
        ("siamese", {"window": 2}, r"embedding\.window has no effect"),
        ("item2vec", {"conversion": 1}, "learns from a log"),
    ],
)
def test_a_setting_for_logs_is_refused_on_a_graph(method, setting, cause):
    with pytest.raises(GraphrecError, match=cause):
        embed(nx.path_graph(5), method, **setting)


def test_siamese_follows_a_graphs_weights():
    graph = nx.complete_bipartite_graph(20, 20)
    nx.set_edge_attributes(graph, 1, "weight")
    graph.add_weighted_edges_from((n, n + 20, 100) for n in range(20))
    vectors = graphrec.embed(graph, "siamese", config={"embedding.threads": 1}).values
    dots = vectors[:20] @ vectors[20:].T
    assert (dots.argmax(1) == np.arange(20)).mean() > 0.5
