import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy.special import expit
from sklearn.metrics.pairwise import cosine_similarity

import graphrec
from graphrec import GraphrecError
from graphrec.data.query import Query
from graphrec.data.sampling.examples import Examples
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import resolve
from graphrec.training.fitting import fitter_for


def test_scores_are_those_of_the_network_that_was_trained(log, quick):
    config = resolve(quick, {"training.epochs": 1}, device="cpu")
    trainer, users = fitter_for(TrainingData(log, config)), np.arange(20)
    trainer.fit()
    rows = Examples.after(Query.of_events(log.rows), users[:, None] * 3, users)
    scores = graphrec.train(log, config=config).score(
        log.users.decode(users), log.items.decode(users * 3)
    )
    np.testing.assert_allclose(scores, expit(trainer.network.predict(rows)[:, 0]), atol=1e-6)


def test_recommendations_are_the_best_scored_unseen_items(model, log, histories_of):
    history = histories_of(log)["u3"]
    unseen = [item for item in log.items.ids.to_pylist() if item not in history]
    scores = model.score(["u3"] * len(unseen), unseen)
    best = model.recommend("u3", k=5, include_seen=False)
    assert [each.item for each in best] == [unseen[n] for n in np.argsort(-scores)[:5]]
    assert [each.score for each in best] == pytest.approx(np.sort(scores)[::-1][:5], abs=1e-6)
    assert model.recommend(history=history, k=5, include_seen=False) == best
    assert len(model.recommend("u3", k=10**6, include_seen=False)) == len(unseen)


def test_recommendations_and_neighbours_stay_in_the_true_domain(model, simulator):
    history = [f"i{item}" for item in np.flatnonzero(simulator.item_domains == 4)[:4]]
    for found in (model.recommend(history=history), model.similar(history[0])):
        assert np.mean([simulator.item_domains[int(each.item[1:])] == 4 for each in found]) >= 0.8


def test_all_users_get_what_each_gets_alone(model, log):
    table = pa.concat_tables(model.recommend_all(k=3)).to_pandas()
    assert table["user"].tolist() == np.repeat(log.users.ids.to_pylist(), 3).tolist()
    for user in ("u0", "u99"):
        own = table[table["user"] == user]
        assert own["item"].tolist() == [each.item for each in model.recommend(user, k=3)]
        assert own["rank"].tolist() == [1, 2, 3]


def test_similar_is_cosine(model):
    (index,) = model.items.encode(["i7"])
    cosines = cosine_similarity(model.retriever.vectors)[index]
    nearest = np.argsort(-cosines)[1:4]
    items, scores = zip(*model.similar("i7", k=3), strict=True)
    assert list(items) == model.items.decode(nearest).to_pylist()
    assert scores == pytest.approx(cosines[nearest], abs=1e-6)


def test_unknown_ids_are_reported_and_abort_nothing(model, caplog):
    scores = model.score(["u1", "stranger", "u1"], ["i1", "i1", "novelty"])
    assert scores[0] == pytest.approx(model.score(["u1"], ["i1"])[0], abs=1e-6)
    assert np.isfinite(scores).all()
    assert model.recommend(history=["i1", "oddity"]) == model.recommend(history=["i1"])
    assert model.recommend("newcomer") == model.recommend(history=[])
    assert all(name in caplog.text for name in ("stranger", "novelty", "oddity", "newcomer"))


def test_ids_come_back_as_typed(log_of):
    model = graphrec.train(log_of({"u": ["007", "7"], "v": ["0"], "w": ["x"]}))
    assert {each.item for each in model.recommend("w")} == {"007", "7", "0"}
    assert {each.item for each in model.recommend(history=[7])} == {"007", "0", "x"}


@pytest.mark.parametrize("convert", [np.float64, np.int32, torch.tensor, " {} ".format])
def test_ids_are_looked_up_as_they_are_read(log_of, convert):
    model = graphrec.train(log_of({1.0: [10.0, 20.0], 2.0: [30.0]}))
    assert model.score([convert(1)], [convert(30)]) == model.score(["1"], ["30"])
    assert [each.item for each in model.recommend(convert(1))] == ["30"]


def test_seen_items_come_back_where_users_repeat(log_of):
    model = graphrec.train(log_of({"u": "aa", "v": "bb", "w": "c"}))
    assert len(model.recommend("u")) == 3
    assert len(model.recommend("u", include_seen=False)) == 2


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.recommend(), "either a user or a history"),
        (lambda model: model.recommend(history="i1"), "list of ids"),
        (lambda model: model.recommend("u1", k=0), "at least 1"),
        (lambda model: model.score(["u1"], ["i1", "i2"]), "1 users and 2 items"),
        (lambda model: model.similar("nothing"), "unknown item 'nothing'"),
    ],
)
def test_bad_questions(model, ask, message):
    with pytest.raises(GraphrecError, match=message):
        ask(model)


@pytest.fixture(scope="module", params=["graph", "dssm", "pipeline", "din"])
def each_kind(request, log):
    epochs = 12 if request.param == "din" else 3  # a ranker's epoch has few steps
    config = {} if request.param == "graph" else {"embedding.dim": 8, "training.epochs": epochs}
    return graphrec.train(log, request.param, config=config)


def test_strangers_get_popular_items_marked_as_such(each_kind, log):
    most = log.items.decode(np.argsort(-log.item_counts, kind="stable")[:4]).to_pylist()
    for found in (each_kind.recommend("nobody", k=4), each_kind.recommend(history=["?"], k=4)):
        assert [(each.item, each.popular) for each in found] == [(item, True) for item in most]
    assert each_kind.recommend("nobody", k=1, block=most[:1], explain=True)[0].item == most[1]
    assert not each_kind.recommend("u1")[0].popular


def test_all_users_are_filtered_as_each_is_alone(each_kind, monkeypatch):
    monkeypatch.setattr("graphrec.serving.recommender.ROWS_PER_TABLE", 16 * 100)
    filters = {"allow": [f"i{n}" for n in range(90)], "block": ["i1", "i2"], "include_seen": False}
    tables = list(each_kind.recommend_all(k=4, **filters))
    assert max(map(len, tables)) == 400
    by_user = pa.concat_tables(tables).to_pandas().groupby("user")["item"].agg(list)
    for user in by_user.index[::40]:
        assert by_user[user] == [each.item for each in each_kind.recommend(user, k=4, **filters)]


def test_an_empty_allow_list_gives_nothing(each_kind):
    assert each_kind.recommend("u1", allow=[], explain=True) == []
    assert sum(map(len, each_kind.recommend_all(allow=[]))) == 0


@pytest.mark.parametrize("history", [["i1", "i2", "i3", "i2"], ["i1"] * 3])
def test_reasons_are_history_items_with_shares(each_kind, history):
    reasons = [each.because for each in each_kind.recommend(history=history, explain=True)]
    assert sum(map(bool, reasons)) >= 8
    for because in filter(None, reasons):
        assert {reason.item for reason in because} <= {*history}
        assert sum(reason.share for reason in because) == pytest.approx(1)


def test_a_graphs_reasons_are_exact(log_of):
    flat = {"name": "graph", "backward": 0, "damping": 0, "source_damping": 0, "window": 1}
    log = log_of({1: "ax", 2: "ax", 3: "ax", 4: "bx", 5: "cy"})
    model = graphrec.train(log, config={"model": flat})
    x, y = model.recommend(history=["c", "a", "b"], explain=True)
    # a, the second latest, weighs half: 3 × ½ against 1 × 1.
    assert x.because == (("a", pytest.approx(0.6), 3, None), ("b", pytest.approx(0.4), 1, None))
    assert y.because == (("c", 1, 1, None),)
    assert model.similar("a") == [("x", 3)]


def test_a_ranker_orders_a_shortlist_from_the_graph(log, quick):
    model = graphrec.train(log, config={**quick, "model.candidates": 12, "training.epochs": 1})
    shortlist = [each.item for each in graphrec.train(log, "graph").recommend("u3", k=12)]
    scores = model.score(["u3"] * 12, shortlist)
    expected = [shortlist[place] for place in np.argsort(-scores)[:5]]
    assert [each.item for each in model.recommend("u3", k=5)] == expected


def test_an_index_is_saved_with_its_model(log, tmp_path):
    settings = {"embedding.dim": 8, "training.epochs": 1, "index.kind": "hnsw"}
    model = graphrec.train(log, "dssm", config=settings)
    model.save(tmp_path / "model")
    loaded = graphrec.load(tmp_path / "model")
    assert loaded.retriever.index.index.ntotal == len(log.items)
    assert loaded.recommend("u1") == model.recommend("u1")


def test_pairs_that_share_a_user_score_as_each_does_alone(each_kind):
    rng = np.random.default_rng(0)
    users = rng.choice(["u1", "u2", "u3", "nobody"], 40, p=[0.7, 0.2, 0.05, 0.05])
    items = [f"i{n}" for n in rng.integers(220, size=40)]
    alone = [each_kind.score([user], [item])[0] for user, item in zip(users, items, strict=True)]
    np.testing.assert_allclose(each_kind.score(users, items), alone, rtol=1e-4, atol=1e-6)
    assert each_kind.score([], []).shape == (0,)


def test_a_user_without_positives_gets_the_same_counts_in_a_batch():
    rows = [(f"u{n}", item, item == "a") for n in range(30) for item in "ab"] + [
        ("quiet", "b", False)
    ]
    table = pd.DataFrame(rows, columns=["user", "item", "click"])
    model = graphrec.train(table, "pnn", config={"training.epochs": 1})
    found = pa.concat_tables(model.recommend_all(2)).to_pandas().query("user == 'quiet'")
    assert found.score.tolist() == [score for _, score in model.recommend("quiet", k=2)] == [30, 0]


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.recommend(["u1", "u2"]),
        lambda model: model.recommend("u1", block=5),
        lambda model: model.similar(["i1"]),
        lambda model: model.score([["u1"]], ["i1"]),
        lambda model: model.recommend_all(include_seen="false"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused(model, ask):
    with pytest.raises(GraphrecError, match="must be"):
        ask(model)
