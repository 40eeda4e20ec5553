"""No figure may be raised by something that gives the held-out events away."""

import numpy as np
import pandas as pd
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.data.io.catalogue import with_features
from graphrec.data.splits import split
from graphrec.evaluation.metrics import auc
from graphrec.models.resolve import configure

BRIEF = {"training.max_epochs": 1, "embedding.l2": 8}


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(300), 8)
    times = 1_700_000_000 + rng.permutation(len(users))
    return pd.DataFrame({"user": users, "item": rng.integers(200, size=len(users)), "time": times})


@pytest.mark.parametrize("kind", ["last", "time"])
def test_being_in_the_history_or_being_new_tells_no_label(kind):
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        own = rng.choice(300, 4, replace=False)
        items = [*rng.choice(own, 7), rng.choice([own[0], 1000 + rng.integers(300)])]
        rows += [(user, item, 1_700_000_000 + 1000 * n + user) for n, item in enumerate(items)]
    parts = split(graphrec.read(pd.DataFrame(rows, columns=["user", "item", "time"])), kind)
    pairs = parts.test.pairs.examples
    histories, labels = pairs.histories(50), pairs.labels().ravel()
    is_seen = np.array([np.isin(row, histories[n]) for n, row in enumerate(pairs.candidates)])
    assert len(pairs) > 0.95 * len(parts.test)
    for cue in (is_seen, pairs.candidates < 0):
        assert cue[:, 0].mean() > 0.2
        assert auc(labels, cue.ravel().astype(float)) == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["items.txt", "items.parquet"])
def test_vectors_that_saw_the_held_out_events(name, noise, tmp_path):
    file = str(tmp_path / name)
    graphrec.embed(noise, "item2vec").save(file)
    with pytest.raises(GraphrecError, match="learned from events that are held out"):
        graphrec.compare(noise.sample(frac=0.9), "pnn", ["plain", file], config=BRIEF)
    for model in ("pnn", "pipeline"):
        summary = graphrec.train(noise, model, file, config={"training.max_epochs": 2}).summary
        assert (summary.validation, summary.epochs) == (None, 2)

    graphrec.embed(noise[noise.time < noise.time.quantile(0.75)], "item2vec").save(file)
    assert graphrec.compare(noise, "pnn", [file], seeds=1, config=BRIEF).cells[0].validation
    assert graphrec.train(noise, "pnn", file, config=BRIEF).summary.validation


def test_exported_vectors_saw_their_models_events(noise, tmp_path):
    file = str(tmp_path / "items.parquet")
    graphrec.export(graphrec.train(noise, "pnn", config={"training.epochs": 1}), "items", file)
    with pytest.raises(GraphrecError, match="held out"):
        graphrec.compare(noise, "pnn", [file])


def test_a_column_that_follows_the_events_is_left_out_unless_it_is_named(noise, caplog):
    rng, shown = np.random.default_rng(1), noise.assign(click=noise.time % 2)
    by_item = shown.groupby("item").click
    items = pd.DataFrame(
        {
            "sold": by_item.size() + rng.integers(3, size=200),
            "sales_rank": by_item.sum().rank(ascending=False),
            "revenue": by_item.sum().map("${:,.2f}".format),
            "rate": by_item.mean(),
            "price": rng.random(200),
        }
    ).reset_index()
    assert with_features(shown, configure(), items).features.items.column_names == [
        "id",
        "items.price",
    ]
    assert "'sold', 'sales_rank', 'revenue', 'rate'" in caplog.text
    named = with_features(shown, configure({"items.features": "sold"}), items)
    assert named.features.items.column_names == ["id", "items.sold"]
