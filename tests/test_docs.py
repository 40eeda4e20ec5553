import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml

import graphrec
from graphrec.cli import options
from graphrec.cli.app import app
from graphrec.models.resolve import configure, embedding_recipe, model_recipe, resolve

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["python.md", "vectors.md", "features.md", "plugins.md", "updates.md", "export.md"]
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graphrec.Simulator(events=600, items=40, domains=4).write("events.csv")
    graphrec.Simulator(events=60, items=50, domains=4, seed=1).write("later.csv")
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert names.keys() > {"__builtins__"}


@pytest.mark.parametrize(("model", "side"), [("din", 0), ("dssm", -1)])
def test_the_listed_defaults_are_the_real_ones(model, side):
    text = (ROOT / "docs/settings.md").read_text()
    groups = ("embedding", "graph", "training", "model")[: 4 + side]
    rows = re.findall(rf"^\| `((?:{'|'.join(groups)})\.\w+)` \| (.+?) \|", text, re.M)
    listed = {key: yaml.safe_load(value.split(";")[side]) for key, value in rows}
    config = resolve(model=model).model_dump(mode="json")
    real = {f"{group}.{key}": config[group][key] for group in groups for key in config[group]}
    assert listed == {key: value for key, value in real.items() if not key.endswith(".name")}


def listed_under(page, *headings):
    parts = re.split(r"^#+ (.+)\n", (ROOT / "docs" / page).read_text(), flags=re.M)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    rows = re.findall(r"^\| `(\w+)` \| (.+?) \|", "".join(map(sections.get, headings)), re.M)
    return {key: yaml.safe_load(value) for key, value in rows}


@pytest.mark.parametrize("method", ["item2vec", "node2vec", "siamese"])
def test_a_methods_listed_defaults_are_the_real_ones(method):
    real = embedding_recipe(configure(embedding=method)).model_dump(
        exclude={"l2_count", "frequent"}
    )
    assert listed_under("vectors.md", "In a model", "All three", method) == real


@pytest.mark.parametrize(
    "headings",
    [
        *(("Graph retrievers", *names) for names in (["graph"], ["graph", "ppr"], ["swing"])),
        *(("Learned retrievers", name) for name in ("dssm", "sasrec", "youtube-dnn", "vectors")),
        ("pipeline",),
    ],
)
def test_a_retrievers_listed_defaults_are_the_real_ones(headings):
    real = model_recipe(configure(model=headings[-1])).model_dump(mode="json", exclude={"parts"})
    assert listed_under("recall.md", *headings) == real


def test_the_example_network_learns():
    assert runpy.run_path(str(ROOT / "examples/own_network.py"))["wins"] > 0.75


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        titles = re.findall(r"^#+ (.+)", target.read_text(), re.M) if anchor else [""]
        assert anchor in (re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles), (
            anchor
        )
    for name, *arguments in commands_in(page):
        flags = typer.main.get_command(app).commands[name].make_context(name, arguments).params
        options.config_from(flags | {"config": None})


def commands_in(page):
    shell = "".join(re.findall(r"```sh\n(.*?)```", page.read_text().replace("\\\n", ""), re.S))
    lines = re.findall(r"^(?:\w+=\S+ \S+ )?graphrec (\w.*)", shell, re.M)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_commands_run(cli):
    """But for those that need a server, a cluster or a plugin, and the long `study`."""
    events = graphrec.Simulator(events=700, items=40, domains=4).tables()
    events = next(events).to_pandas().replace({"u1": "ann", "i1": "B00A", "i2": "B00B"})
    files = {
        "events.csv": events[:600],
        "today.csv": events[600:],
        "ads.csv": events.assign(click=events.index % 2, slot=events.index % 3, device="phone"),
        "ads_info.csv": events[["item"]].drop_duplicates().assign(brand="x"),
        "new_products.csv": pd.DataFrame({"item": ["new"], "title": ["New"]}),
        "edges.tsv": events[["user", "item"]].set_axis(["source", "target"], axis=1),
    }
    for name, table in files.items():
        table.to_csv(name, index=False, sep="\t" if name.endswith("tsv") else ",")
    Path("forget.txt").write_text("u2\n")
    ran, elsewhere = set(), r"^(serve|tune|study)|--address|redis:|svd"
    for command in (each for page in PAGES for each in commands_in(page)):
        if (line := " ".join(command)) not in ran and not re.search(elsewhere, line):
            briefly = {
                "train": ["--set=training.epochs=1"],
                "compare": ["--seeds=1"] * ("--seeds" not in command)
                + ["--set=training.max_epochs=1"],
            }
            assert not (done := cli(*command, *briefly.get(command[0], []))).status, (
                line,
                done.err,
            )
            ran.add(line)
    assert len(ran) > 15
