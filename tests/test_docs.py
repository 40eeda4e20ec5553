import re
import runpy
from pathlib import Path

import pytest
import yaml

import graphrec
from graphrec.config import configure

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["python.md", "vectors.md", "plugins.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graphrec.Simulator(events=600, items=40, domains=4).write("events.csv")
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert names.keys() > {"__builtins__"}


def test_the_listed_defaults_are_the_real_ones():
    rows = re.findall(
        r"^\| `(\w+\.\w+)` \| (.+?) \|", (ROOT / "docs/settings.md").read_text(), re.M
    )
    listed = {key: yaml.safe_load(value) for key, value in rows}
    config = configure().spelled_out().model_dump(mode="json")
    groups = ("model", "embedding", "graph", "training")
    real = {f"{group}.{key}": config[group][key] for group in groups for key in config[group]}
    assert listed == {key: value for key, value in real.items() if not key.endswith(".name")}


@pytest.mark.parametrize("method", ["item2vec", "node2vec", "siamese"])
def test_a_methods_listed_defaults_are_the_real_ones(method):
    parts = re.split(r"^#+ (.+)\n", (ROOT / "docs/vectors.md").read_text(), flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    text = sections["In a model"] + sections["All three"] + sections[method]
    rows = re.findall(r"^\| `(\w+)` \| (.+?) \|", text, re.M)
    real = configure(embedding=method).embedding_recipe().model_dump(exclude={"l2_count"})
    assert {key: yaml.safe_load(value) for key, value in rows} == real


def test_the_example_network_learns():
    assert runpy.run_path(str(ROOT / "examples/own_network.py"))["wins"] > 0.75
