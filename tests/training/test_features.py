"""Labels and features, from a table to a saved model's answers."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import graphrec
from graphrec import GraphrecError, registry
from graphrec.data.fit_features import item_columns
from graphrec.data.io.catalogue import with_features
from graphrec.data.splits import split
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure, model_recipe, resolve
from graphrec.training.fitting import fitter_for

QUICK = {"embedding.dim": 8, "training": {"batch_size": 256, "learning_rate": 0.02, "epochs": 3}}
RANKERS = list(registry.rankers.built_in)
ITEMS = pd.DataFrame({"item": np.arange(240), "genre": [f"g{n % 4}" for n in range(240)]})
USERS = pd.DataFrame({"user": np.arange(420), "taste": [f"g{n % 4}" for n in range(420)]})
NEW_ITEMS, NEW_USERS = range(200, 240), range(400, 420)


def shown(rows=20_000, seed=0):
    """A click follows the user's taste and the slot, and neither's id says more."""
    rng = np.random.default_rng(seed)
    users, items, on_top = (rng.integers(size, size=rows) for size in (400, 200, 2))
    chances = 0.05 + 0.5 * (users % 4 == items % 4) + 0.3 * on_top
    columns = {"user": users, "item": items, "time": np.arange(rows), "genre": items % 4}
    slots, clicks = np.where(on_top, "top", "low"), rng.random(rows) < chances
    return pd.DataFrame(columns | {"slot": slots, "click": clicks}), chances


def clicks(events=4000):
    """Positives alone, each of the genre that its context asks for."""
    rng = np.random.default_rng(0)
    moods, users = rng.integers(4, size=events), rng.integers(400, size=events)
    items = 4 * rng.integers(50, size=events) + moods
    return pd.DataFrame({"user": users, "item": items, "mood": [f"m{each}" for each in moods]})


def by_taste():
    table = clicks()
    return table.assign(item=table["item"] // 4 * 4 + table["user"] % 4)


@pytest.mark.parametrize("model", RANKERS)
def test_a_ranker_learns_true_chances_from_all_three_kinds_of_feature(model, tmp_path, monkeypatch):
    monkeypatch.delattr("graphrec.data.sampling.examples.draw_negatives")
    log = graphrec.read(shown()[0], features=["slot"])
    config = QUICK | {"training.epochs": 2, "model.max_history": 2}
    graphrec.train(log, model, "res-gcn", items=ITEMS, users=USERS, config=config).save(tmp_path)
    loaded, (rows, chances) = graphrec.load(tmp_path), shown(2000, seed=1)
    scores = loaded.score(rows["user"], rows["item"], context={"slot": rows["slot"]})
    assert loaded.summary.gives_probabilities
    assert np.corrcoef(scores, chances)[0, 1] > 0.8
    assert abs(scores.mean() - chances.mean()) < 0.06

    # Neither these users nor these items have a row.
    strangers = loaded.score([400] * 2, [200, 201], context={"slot": ["low"] * 2})
    assert strangers[0] > strangers[1] + 0.1


@pytest.mark.parametrize("model", ["din", "dssm", "sasrec", "youtube-dnn", "pipeline"])
def test_an_item_with_attributes_and_no_events_is_scored_and_recalled(model):
    wider = QUICK | {"embedding.dim": 16}  # at 8, a tower sometimes merges two genres
    trained = graphrec.train(by_taste(), model, items=ITEMS, config=wider)
    scores = trained.score([1] * 40, NEW_ITEMS)
    assert roc_auc_score(np.array(NEW_ITEMS) % 4 == 1, scores) == 1
    best = [int(item) for item, _ in trained.recommend(1, k=70)]
    assert {*range(201, 240, 4)} <= {*best}
    assert np.mean([int(item) % 4 == 1 for item, _ in trained.similar(201, k=20)]) >= 0.75


def test_a_rankers_shortlist_reaches_new_items():
    trained = graphrec.train(
        by_taste(), "pnn", items=ITEMS, config=QUICK | {"model.candidates": 10}
    )
    ranker = trained.retriever
    ranker.ranker.predict = lambda examples: np.float32(examples.candidates >= 200)
    assert int(trained.recommend(1, k=1)[0].item) in range(201, 240, 4)


@pytest.mark.parametrize("model", ["pnn", "dssm", "pipeline"])
def test_the_context_steers_recommendations(model):
    table = clicks()
    log = graphrec.read(table.assign(click=True).pipe(with_unclicked), features=["mood"])
    trained = graphrec.train(log, model, items=ITEMS[:200], config=QUICK)
    for mood in range(2):
        best = trained.recommend(1, k=5, context={"mood": f"m{mood}"}, explain=True)
        assert {int(each.item) % 4 for each in best} == {mood}
    latest = table[table["user"] == 1]["mood"].iloc[-1]
    assert trained.recommend(1) == trained.recommend(1, context={"mood": latest})
    everyone = next(trained.recommend_all(3)).to_pandas()
    assert everyone[everyone["user"] == "1"]["item"].tolist() == [
        r.item for r in trained.recommend(1, k=3)
    ]
    with pytest.raises(GraphrecError, match="did you mean 'mood'"):
        trained.recommend(1, context={"moods": "m1"})


def with_unclicked(table):
    others = table.assign(item=(table["item"] + 1 + table.index % 3) % 200, click=False)
    return pd.concat([others, table]).assign(time=lambda rows: rows.index)


def test_the_user_tower_reads_the_users_features():
    trained = graphrec.train(by_taste(), "dssm", users=USERS, config=QUICK)
    apart = trained.score([401, 402], [1, 1], histories=[[0], [0]])
    assert apart[0] > apart[1]


@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_sampled_negative_takes_its_own_items_features(noise):
    """Events are random, so only a leak could beat chance."""
    rng, table = np.random.default_rng(1), clicks()
    table["mood"] = table["mood"].mask(rng.random(len(table)) < noise, "other")
    table["price"] = table["item"] + rng.normal(size=len(table))
    log = graphrec.read(table.assign(hour=rng.integers(24, size=4000)), features="mood,price,hour")
    assert item_columns(log) == ["mood", "price"]
    (cell,) = graphrec.compare(log, "pnn", "plain", seeds=1, config=QUICK).cells
    assert cell.metrics["auc"] < 0.56


def test_outcomes_in_a_file_of_items_or_users_are_no_features():
    table = shown(300)[0].assign(rating=4, event_type="buy", item=np.arange(300))
    features = with_features(table, configure(), table, table).features
    assert features.items.column_names == ["id", "items.genre", "items.slot"]
    assert features.users.column_names == ["id", "users.genre", "users.slot"]


def test_the_rating_does_not_describe_its_own_row():
    rng, table = np.random.default_rng(1), clicks()
    log = graphrec.read(table.assign(rating=rng.integers(1, 6, 4000)), rating_above=3)
    found = graphrec.compare(log, "din", "res-gcn", items=ITEMS, seeds=1, config=QUICK)
    assert found.real_negatives
    assert found.cells[0].metrics["auc"] < 0.58


@pytest.mark.parametrize("model", ["din", "wide-deep", "dssm"])
@pytest.mark.parametrize("labelled", [False, True])
def test_test_rows_and_new_items_change_nothing_that_is_trained(model, labelled):
    table = shown(1500)[0].drop(columns=[] if labelled else "click")
    changed, late = table.copy(), table["time"] >= 1350
    changed.loc[late, "item"] += 1000
    changed.loc[late, ["genre", "slot"]] = [9, "new"]

    def validation_scores(rows, items):
        config = resolve(QUICK, {"read.features": "genre,slot"}, model=model)
        parts = split(with_features(rows, config, items, USERS), "time")
        fitter = fitter_for(TrainingData(parts.train, config))
        fitter.fit()
        opened = model_recipe(config).open(fitter.arrays(), "cpu")
        return opened.predict(parts.validation.pairs.examples)

    more = pd.concat([ITEMS, pd.DataFrame({"item": ["-1", "-2"], "genre": "g7"})]).astype(str)
    assert_array_equal(validation_scores(table, ITEMS), validation_scores(changed, more))


def test_an_item_that_only_held_out_rows_have_is_described_by_them():
    table = shown(1500)[0]
    table.loc[table["time"] >= 1350, "item"] += 1000
    parts = split(graphrec.read(table, features=["genre"]), "time")
    items, tokens = parts.test.examples.candidates[:, 0], parts.train.fitted.item_tokens
    twins = parts.train.items.encode(parts.train.items.decode(items).cast("int64").to_numpy() % 4)
    assert parts.test.cold_items.all()
    assert_allclose(tokens[items].toarray(), tokens[twins].toarray())


@pytest.mark.parametrize("model", ["pnn", "dssm", "graph"])
def test_heavier_events_count_for_more(model):
    """After a, b is viewed twice as often as c is bought."""
    rows = [(n, *event) for n in range(300) for event in (("a", "view"), ("bbc"[n % 3], "view"))]
    table = pd.DataFrame(rows + [(-1, each, "view") for each in "vwxyz"])
    table.columns = ["user", "item", "event"]
    table.loc[table["item"] == "c", "event"] = "buy"
    config = QUICK | {"training.epochs": 20} if model != "graph" else None
    for weight, best in ((1, "b"), (8, "c")):
        trained = graphrec.train(graphrec.read(table, types={"buy": weight}), model, config=config)
        assert trained.recommend(history=["a"], k=1)[0].item == best


@pytest.mark.parametrize(
    ("model", "embedding"),
    [(model, None) for model in ("graph", "swing", "ppr")]
    + [(m, e) for m in ("dssm", "pipeline", "din") for e in ("res-attention", "item2vec")],
)
def test_users_and_items_without_positives_upset_no_model(model, embedding):
    table = shown(700)[0]
    table["click"] &= table["item"] < 150
    config = QUICK if embedding else {"split": "last"}
    found = graphrec.compare(table, model, embedding, seeds=1, catalogue=True, config=config)
    assert np.isfinite([found.cells[0].metrics[name] for name in ("auc", "ndcg@10")]).all()


def test_an_id_with_several_rows_has_all_their_values():
    columns = {"id": ["b", "a", None, "b"], "name": [*"XYZW"], "Action": [0.5, 1, 2, 3]}
    long = pd.DataFrame({"item": [1, 1, 2, 1], **columns})
    features = with_features(clicks(), configure({"items.features": "id,Action"}), long).features
    expected = {"id": ["1", "2"], "items.id": ["a|b", None], "items.Action": ["1.5", "2"]}
    assert features.items.to_pydict() == expected
    assert features.titles["title"].to_pylist() == ["X", "Z"]


def test_columns_can_be_said_to_describe_the_item():
    table = shown(100)[0].assign(item=np.arange(100))
    assert item_columns(graphrec.read(table, features="genre,slot")) == []
    assert item_columns(graphrec.read(table, features="slot", item_features="genre")) == ["genre"]


def test_context_and_histories_come_in_the_usual_containers():
    log = graphrec.read(shown(500)[0], features=["slot"])
    score = partial(graphrec.train(log, "pnn", users=USERS, config=QUICK).score, [1, 2], [3, 4])
    expected = score(
        context={"slot": ["top"] * 2, "users.taste": ["g1|g2"] * 2}, histories=[[], [1]]
    )
    for context in (
        {"slot": "top", "taste": [np.array(["g1", "g2"])] * 2},
        pd.DataFrame({"slot": "top", "taste": [["g1", "g2"]] * 2}),
        {"slot": pa.array(["top"] * 2), "taste": pa.array([["g1", "g2"]] * 2)},
    ):
        for histories in ([None, [1.0]], pd.Series([np.nan, ["1"]]), pa.array([None, [1]])):
            assert_array_equal(score(context=context, histories=histories), expected)


def test_features_are_part_of_a_logs_fingerprint():
    plain, other = graphrec.read(clicks()), ITEMS.assign(genre=ITEMS["genre"][::-1].to_numpy())
    logs = [plain, graphrec.read(clicks(), features=["mood"])]
    logs += [with_features(plain, configure(), items) for items in (ITEMS, other)]
    assert len({log.fingerprint() for log in logs}) == 4
