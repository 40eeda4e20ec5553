"""The example package, really installed, beside one that is broken in every way."""

import json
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
    result = python("-c", f"from graphrec.testing import *; {checks}")
    assert result.returncode == 0, result.stderr
