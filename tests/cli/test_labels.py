import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest

import graphrec

QUICK = ["--model=deepfm", "--set=embedding.dim=4", "--set=training.epochs=2"]


@pytest.fixture
def files(cli):
    rng = np.random.default_rng(0)
    columns = {"user": 30, "item": 20, "slot": 3, "rating": 5}
    log = pd.DataFrame({name: rng.integers(size, size=600) for name, size in columns.items()})
    log.assign(time=log.index).to_csv("log.csv", index=False)
    pd.DataFrame({"item": range(25), "brand": [*"abcde"] * 5}).to_csv("items.csv", index=False)
    pd.DataFrame({"user": range(30), "age": range(30)}).to_csv("users.csv", index=False)
    return ["log.csv", "--items=items.csv", "--users=users.csv", "--features=slot"]


def test_inspect_says_what_describes_what(cli, files):
    facts = json.loads(cli("inspect", *files, "--rating-above=2", "--json").out)
    rated = pd.read_csv("log.csv").drop_duplicates(["user", "item"], keep="last").rating
    assert (facts["interactions"], facts["negatives"]) == (sum(rated > 2), sum(rated <= 2))
    assert facts["features"] == {
        "item": ["items.brand (category)"],
        "user and context": ["users.age (number)", "slot (number)"],
    }


@pytest.mark.parametrize(
    ("flags", "meaning"),
    [([], "not click probabilities"), (["--rating-above=2"], "are probabilities")],
)
def test_each_command_says_what_its_scores_are(cli, files, flags, meaning):
    assert meaning in cli("train", *files, *flags, *QUICK, "-o", "model").err
    assert meaning in cli("score", "model", "log.csv").err
    assert meaning in cli("recommend", "model", "--user=1", "--context=slot=2").err
    table = cli("compare", *files, *flags, *QUICK, "--embedding=plain", "--seeds=1").out
    assert "ECE" in table
    assert ("the log's own negatives" if flags else meaning) in table


def test_score_takes_the_context_and_the_history_from_its_file(cli, files):
    cli("train", *files, "--rating-above=2", *QUICK, "-o", "model")
    pairs = {"user": [1, 99, 1], "item": [22, 3, 3], "Slot": [0, 1, 2], "history": ["4 5", "", "6"]}
    pd.DataFrame(pairs).to_csv("pairs.csv", index=False)
    scores = pd.read_csv(StringIO(cli("score", "model", "pairs.csv").out))["score"]
    given = {"histories": [[4, 5], [], [6]], "context": {"slot": pairs["Slot"]}}
    model = graphrec.load("model")
    assert scores.tolist() == pytest.approx(model.score(pairs["user"], pairs["item"], **given))
    for name in given:
        assert (model.score(pairs["user"], pairs["item"], **{name: given[name]}) != scores).any()
