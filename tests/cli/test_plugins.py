"""The example package, really installed, beside one that is broken in every way."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"
BROKEN = """
[graphrec.embeddings]
plain = graphrec_extras.svd:SVD
svd = graphrec_extras.svd:SVD
absent = no_such_module:Recipe
exits = rogue:Recipe
stranger = json:JSONDecoder
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder, EXAMPLE]
    subprocess.run(install, check=True)
    (folder / "rogue.py").write_text("raise SystemExit('no licence key')")
    (about := folder / "rogue-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: rogue\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(BROKEN)
    return folder


@pytest.fixture
def python(site, tmp_path):
    def run(*arguments):
        paths = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}, "text": True}
        return subprocess.run([sys.executable, *arguments], capture_output=True, **options)

    return run


def test_the_list_has_origins_settings_and_problems(python):
    listed = json.loads(python("-m", "graphrec", "plugins", "--json").stdout)
    found = {(each["origin"], each["name"]): each for each in listed}
    assert found["graphrec-extras", "svd"]["settings"]["dim"] == 16
    assert found["graphrec-extras", "sage"]["kind"] == "central layer"
    assert found["graphrec", "node2vec"]["settings"]["p"] == 1
    problems = {
        key: each["error"].split("used: ")[1] for key, each in found.items() if each["error"]
    }
    assert problems == {
        ("rogue", "plain"): "its name is taken by graphrec",
        ("rogue", "svd"): "its name is taken by graphrec-extras",
        ("rogue", "absent"): "ModuleNotFoundError: No module named 'no_such_module'",
        ("rogue", "exits"): "SystemExit: no licence key",
        ("rogue", "stranger"): "json:JSONDecoder is not a subclass of EmbeddingRecipe",
    }


def test_plugins_train_beside_broken_ones(python, events):
    choices = ["--model=dot", "--embedding=plain,svd,res-sage", "--set=training.epochs=1"]
    result = python("-m", "graphrec", "compare", events, *choices, "--seeds=1", "--json")
    cells = json.loads(result.stdout)["cells"]
    assert [cell["embedding"] for cell in cells] == ["plain", "svd", "res-sage"]
    assert cells[1]["metrics"]["auc"] > cells[0]["metrics"]["auc"]
    assert "'plain' from rogue cannot be used" in result.stderr


def test_a_model_answers_without_its_embeddings_plugin(python, cli, events):
    trained = python("-m", "graphrec", "train", events, "-o", "model", "--embedding=svd")
    assert trained.returncode == 0, trained.stderr
    assert len(json.loads(cli("recommend", "model", "--user=u1", "--json").out)) == 10


def test_naming_a_broken_plugin_gives_one_line(python, events):
    result = python("-m", "graphrec", "embed", events, "--method=exits", "-o", "v.txt")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: the embedding 'exits' from rogue")
    assert "Traceback" not in result.stderr


def test_the_example_keeps_the_contracts(python):
    checks = "check_embedding('svd'); check_ranker('dot'); check_central_layer('sage')"
    checks += "; check_retriever('fading'); check_retriever('bpr')"
    result = python("-c", f"from graphrec.testing import *; {checks}")
    assert result.returncode == 0, result.stderr


def test_a_retriever_reads_the_times_of_events(python, tmp_path):
    rows = [("ann", "tea", 0), ("ann", "pen", 14), ("bo", "tea", 1), ("bo", "jam", 2)]
    rows += [("cy", "pen", 1), ("cy", "ink", 2)]
    lines = (f"{user},{item},2024-03-{day + 1:02}\n" for user, item, day in rows)
    (tmp_path / "log.csv").write_text("user,item,time\n" + "".join(lines))
    program = """
import graphrec
model = graphrec.train("log.csv", "fading", config={"model.recency": 0})
ink, jam = model.score(["ann", "ann"], ["ink", "jam"])
print(ink / jam)
"""
    # Tea is two half-lives older than the pen, and each has two neighbours.
    assert float(python("-c", program).stdout) == pytest.approx(4)


def test_a_retriever_trains_by_its_own_loss(python):
    program = """
import graphrec, torch
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import resolve
from graphrec.training.fitting import fitter_for
log = graphrec.Simulator(events=2000, items=100, domains=5).log()
config = resolve({"model.temperature": 1e6, "training.epochs": 1}, model="bpr", device="cpu")
print(fitter_for(TrainingData(log, config)).fit().loss)
"""
    # At that temperature every margin is zero. A softmax would give the log of its negatives.
    assert float(python("-c", program).stdout) == pytest.approx(math.log(2), abs=1e-4)
