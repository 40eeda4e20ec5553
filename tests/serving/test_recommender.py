import numpy as np
import pyarrow as pa
import pytest
import torch
from scipy.special import expit
from sklearn.metrics.pairwise import cosine_similarity

import graphrec
from graphrec import GraphrecError
from graphrec.config import configure
from graphrec.data.examples import Examples
from graphrec.training.loop import Trainer


def test_scores_are_those_of_the_network_that_was_trained(log, quick):
    config = configure(quick, {"training.epochs": 1}, device="cpu")
    trainer, users = Trainer(log, config), np.arange(20)
    trainer.fit()
    rows = Examples(log.sequences, users, log.sequences.lengths[users], users[:, None] * 3)
    scores = graphrec.train(log, config=config).score(
        log.users.decode(users), log.items.decode(users * 3)
    )
    np.testing.assert_allclose(scores, expit(trainer.ranker.predict(rows)[:, 0]), atol=1e-6)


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
    cosines = cosine_similarity(model.trained.vectors)[index]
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
