import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import graphrec


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "graphrec", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "numba", "duckdb", "pyarrow", "pydantic"}
    assert "recommend" in done.stdout


def test_a_broken_file_ends_the_process_with_one_line(tmp_path):
    (tmp_path / "log.csv").write_text("user,item\na,b\nc,d,e\n")
    command = [sys.executable, "-m", "graphrec", "inspect", "log.csv"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith("error: log.csv: line 3")


def test_inspect_says_what_it_took_for_what(cli):
    Path("log.csv").write_text("who;SKU;stars;note\na;x;5;\na;y;1;\nb;x;3;\n;z;1;\n")
    facts = json.loads(cli("inspect", "log.csv", "--columns", "user=who", "--json").out)
    assert (facts["interactions"], facts["users"], facts["items"]) == (3, 2, 2)
    assert facts["columns"] == {"user": "who", "item": "SKU", "rating": "stars"}
    text = cli("inspect", "log.csv", "--columns", "user=0").out
    for expected in ("column 'SKU'", "'note'", "file order", "no item: 1", "whatever its rating"):
        assert expected in text


def test_train_takes_settings_from_a_file_and_from_flags(cli, events, quickly, log):
    Path("config.yaml").write_text("graph: {k: 3, window: 4}\nmodel: mlp\n")
    flags = ["--config", "config.yaml", "--set", "graph.k=5", "--embedding", "res-gcn", "--seed", 4]
    quickly = [flag for flag in quickly if flag != "--set=model=din"]
    result = cli("train", events, "-o", "out", *quickly, *flags, "--json")
    model = graphrec.load("out")
    assert (model.config.model.name, model.config.embedding.name) == ("mlp", "res-gcn")
    assert (model.config.graph.window, model.graph.neighbours.lengths.max()) == (4, 5)
    assert json.loads(result.out)["validation"] == model.summary.validation
    assert len(model.artifact.log) == len(log)


def test_score_keeps_the_order_of_its_pairs(cli, saved, model):
    users, items = ["u9", "nobody", "u1", "u9"], ["i3", "i3", "007", "i1"]
    pd.DataFrame({"user": users, "item": items}).to_csv("pairs.csv", index=False)
    result = cli("score", saved, "pairs.csv", "-o", "scores.csv")
    table = pd.read_csv("scores.csv", dtype={"item": str})
    assert (table["user"].tolist(), table["item"].tolist()) == (users, items)
    assert table["score"].tolist() == pytest.approx(model.score(users, items))
    assert "'nobody'" in result.err
    assert cli("score", saved, "pairs.csv").out == Path("scores.csv").read_text()


def test_recommend_and_similar(cli, saved, model):
    def items(*arguments):
        return [row["item"] for row in json.loads(cli(*arguments, "-k", 3, "--json").out)]

    expected = [
        model.recommend("u2", k=3),
        model.recommend(history=["i1", "i2"], k=3),
        model.similar("i1", k=3),
    ]
    assert [
        items("recommend", saved, "--user", "u2"),
        items("recommend", saved, "--history", "i1, i2"),
        items("similar", saved, "i1"),
    ] == [[each.item for each in best] for best in expected]
    assert expected[0][0].item in cli("recommend", saved, "--user", "u2").out

    cli("recommend", saved, "--all-users", "-k", 2, "-o", "all.parquet")
    table = pd.read_parquet("all.parquet")
    assert (list(table), len(table)) == (["user", "item", "rank", "score"], 2 * len(model.users))


def test_compare_prints_a_table_and_keeps_its_runs(cli, events, quickly):
    command = ["compare", events, "--model", "pnn", "--embedding", "plain,res-mean", "--seeds", 2]
    first, second = cli(*command, *quickly), cli(*command, *quickly, "--json")
    res = json.loads(second.out)["cells"][1]
    assert f"{res['metrics']['auc']:.4f} ± {res['spread']:.4f}" in first.out
    assert f"{res['gain']['mean']:+.4f} [" in first.out
    assert "popularity" in first.out
    assert (first.err.count("earlier run"), second.err.count("earlier run")) == (0, 4)


def test_the_demo_shows_a_gain_on_data_that_it_calls_simulated(cli):
    result = cli("demo", "--json")
    shown = json.loads(result.out)
    assert "simulated" in result.err
    assert shown["comparison"]["cells"][1]["gain"]["low"] > 0
    assert [each["domain"] for each in shown["recommendations"]].count(0) >= 4


def test_simulate(cli):
    cli("simulate", "-o", "log.parquet", "--events", 500, "--items", 20, "--domains", 2)
    log = graphrec.read("log.parquet")
    assert (len(log), len(log.items)) == (500, 20)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train events.csv -o .", "not a graphrec model and is not empty"),
        ("train events.csv -o out --set graph.kk=3", "did you mean 'graph.k'"),
        ("train events.csv -o out --set graph.k", "takes key=value"),
        ("train events.csv -o out --model dinn", "did you mean 'din'"),
        ("train events.csv -o out --set training.learning_rate=1e9", "diverged"),
        ("compare events.csv --embedding plain,rez-gcn", "did you mean 'res-gcn'"),
        ("inspect events.csv --columns usr=0", "read.columns cannot be 'usr'"),
        ("recommend model", "give one of"),
        ("recommend nowhere --user u1", "no such folder"),
        ("recommend model --user u1 -o out.xlsx", "name a .csv"),
        ("score model event*.csv -o events.csv", "is the input"),
        ("fetch ml-2m", "did you mean 'ml-1m'"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(cli, events, saved, command, message):
    before = sorted(Path().rglob("*"))
    assert message in cli(*command.split()).status
    assert sorted(Path().rglob("*")) == before


def test_study_prints_json_and_writes_its_report(cli, events, quickly, tmp_path):
    flags = ["--embedding=plain-l2", "--seeds=1", "--set=training.max_epochs=0.5", "--json"]
    found = json.loads(cli("study", events, *quickly, *flags).out)
    assert [point["x"] for point in found["sweeps"]["by_share"]["plain"]] == [0.1, 0.2, 0.3, 0.5, 1]
    assert found["verdict"] in (tmp_path / "study.html").read_text(encoding="utf-8")


def test_a_setting_outlives_the_saved_defaults_that_it_equals(cli, events, model, tmp_path):
    (tmp_path / "saved.yaml").write_text(model.config.model_dump_json())
    flags = ["--config=saved.yaml", "--embedding=res-gcn", "--set=graph.k=48", "--json"]
    config = json.loads(cli("train", events, "-o", "other", *flags).out)["config"]
    assert config["graph"] == {"window": 2, "k": 48, "half_life": None}
