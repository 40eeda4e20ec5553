"""Every flag of the commands that use a saved model takes effect or is refused."""

import shlex
from pathlib import Path

import pytest
from typer.main import get_command

import graphrec
from graphrec import GraphrecError
from graphrec.cli.app import app
from graphrec.serving.http.app import create_app

FILES = {
    "log.csv": "user,item,time\nann,a,1\nann,b,2\nbob,a,3\nbob,c,4\nbob,d,5\ncy,b,6\ncy,d,7\n",
    "new.csv": "user,item,time\nann,e,8\n",
    "pairs.csv": "user,item,other\nann,c,d\n",
    "titles.csv": "item,title,other\nb,Bee,B\nc,Sea,C\n",
    "people.csv": "user,age\nann,30\n",
    "ids.txt": "c\n",
    "settings.yaml": "graph.k: 3\n",
}
BASE = {
    "score": "score model pairs.csv",
    "recommend": "recommend model --user=ann",
    "similar": "similar model a",
    "update": "update model new.csv",
    "export": "export model neighbours -o out.csv",
    "serve": "serve model",
}
ANSWERS = {"--output": "--output=out.csv", "--json": "--json"}
TITLED = {"-k": "-k1", "--items": "--items=titles.csv", "--set": "--set=items.sep=,"}
READER = {
    "--sep": "--sep=;",
    "--header": "--no-header",
    "--encoding": "--encoding=utf-16",
    "--format": "--format=json",
}
# For each flag, arguments that must change what the command in `BASE` does.
CASES = {
    "score": {
        **ANSWERS,
        **READER,
        "--columns": "--columns=item=other",
        "--device": "--device=cuda",
        "--set": "--set=read.columns.item=other",
    },
    "recommend": {
        **ANSWERS,
        **TITLED,
        "--user": "--user=bob",
        "--history": "--history=c",
        "--recent": "--recent=c",
        "--all-users": "--all-users",
        "--seen": "--seen",
        "--allow": "--allow=c",
        "--allow-file": "--allow-file=ids.txt",
        "--block": "--block=c",
        "--block-file": "--block-file=ids.txt",
        "--explain": "--explain",
        "--context": "--context=device=phone",
        "--device": "--device=cuda",
        "--address": "--address=",
    },
    "similar": {**ANSWERS, **TITLED},
    "update": {
        **READER,
        "--json": "--json",
        "--columns": "--columns=user=item,item=user",
        "--time-format": "--time-format=%d/%m/%Y",
        "--rating-above": "--rating-above=3",
        "--types": "--types=buy=2",
        "--items": "--items=titles.csv",
        "--users": "--users=people.csv",
        "--remove-users": "--remove-users=cy",
        "--remove-items": "--remove-items=c",
        "--restore-users": "--restore-users=gone",
        "--restore-items": "--restore-items=gone",
        "--fine-tune": "--no-fine-tune",
        "--device": "--device=abacus",
        "--config": "--config=settings.yaml",
        "--set": "--set=graph.half_life=3",
    },
    "export": {**ANSWERS, "-k": "-k1", "--prefix": "--prefix=shop"},
    "serve": {
        "--host": "--host=localhost",
        "--port": "--port=0",
        "--token": "--token=secret",
        "--device": "--device=auto",
    },
}


@pytest.fixture
def files(cli):
    for name, text in FILES.items():
        Path(name).write_text(text)
    graphrec.train("log.csv", "graph", output="model")


@pytest.mark.parametrize("command", CASES)
def test_every_flag_has_a_case(command):
    flags = (each.opts[0] for each in get_command(app).commands[command].params)
    assert {flag for flag in flags if flag.startswith("-")} == {*CASES[command]}


@pytest.mark.parametrize(("command", "flag"), [(c, flag) for c in CASES for flag in CASES[c]])
def test_a_flag_changes_what_its_command_does(cli, files, monkeypatch, command, flag):
    name = "dssm" if flag == "--fine-tune" else "graph"
    monkeypatch.setattr(graphrec, "serve", lambda *given, **named: print(given, named))

    def outcome(*extra):
        for path in Path().glob("out*"):
            path.unlink()
        if command == "update":
            Path("model").rename(f"model-{len(extra)}")
            graphrec.train(
                "log.csv",
                name,
                config={"training.epochs": 1} if name == "dssm" else None,
                output="model",
            )
            graphrec.update("model", remove_users=["gone"], remove_items=["gone"])
        status, out, err = cli(*BASE[command].split(), *extra)
        model = graphrec.load("model").artifact
        written = [path.read_text() for path in Path().glob("out*")]
        remarks = err if flag == "--users" else ""  # a model without their features says so
        return status, out, remarks, written, model.config, model.tombstones, model.titles

    usual = outcome()
    assert not usual[0]
    assert outcome(CASES[command][flag]) != usual


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export model graph -o out.csv -k 50", "-k counts neighbours"),
        ("export model neighbours -o out.csv --prefix graphrec", "--prefix begins"),
        ("export model graph -o out.graphml.xlsx", "name a .csv"),
        ("score model pairs.csv --set training.epochs=3", "training.epochs would do nothing"),
        ("score model pairs.csv --set read.k_core=2", "read.k_core would do nothing"),
        ("score model pairs.csv --columns time=other", "read.columns.time would do nothing"),
        ("score model pairs.csv --set device=cuda", "runs on the CPU only"),
        ("score model pairs.csv --columns user=0 --columns item=2", "--columns is given 2 times"),
        ("score model pairs.csv --columns item=1,item=2", "gives 'item' two values"),
        ("similar model a --set items.sep=;", "--items, which is missing"),
        ("similar model a --set device=cpu", "device would do nothing"),
        ("similar model a --items titles.csv --set items.features=other", "would do nothing"),
        ("recommend model --history a --history b", "--history is given 2 times"),
        ("recommend model --user ann --seen --no-seen", "--seen/--no-seen is given 2 times"),
        ("recommend model --all-users --address local --device cuda", "leave out --device"),
        ("compare log.csv --model graph --fresh --cache runs", "takes no --cache"),
        ("study log.csv --fresh --cache runs", "takes no --cache"),
        ("train log.csv -o out --model graph --model popular", "--model is given 2 times"),
    ],
)
def test_what_would_be_ignored_is_refused(cli, files, command, message):
    assert message in str(cli(*shlex.split(command)).status)


@pytest.mark.parametrize(("device", "message"), [("abacus", "device cannot"), ("cuda", "CPU only")])
def test_the_server_refuses_a_device_that_it_would_not_use(files, device, message):
    with pytest.raises(GraphrecError, match=message):
        create_app(Path("model"), device=device)


def test_fresh_overrides_the_cache_of_the_environment(cli, events):
    assert not cli("compare", events, "--model=graph", "--seeds=1", "--fresh").status
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    "command",
    [
        "recommend model --all-users -o log.csv",
        "recommend model --user ann -o titles.csv",
        "similar model a -o log.csv",
        "score model pairs.csv -o log.csv",
        "export model neighbours -o log.csv",
        "export model graph -o people.csv",
        "simulate --events 50 -o titles.csv",
        "recommend model --user ann -o VERSION/items.parquet",
        "score model pairs.csv -o VERSION/users.parquet",
        "embed log.csv -o VERSION/items.parquet",
        "embed log.csv --config settings.txt -o settings.txt",
        "compare log.html --model graph --report log.html",
        "compare log.csv --model graph --report VERSION/report.html",
        "study log.csv --items log.html -o log.html",
    ],
)
def test_an_output_replaces_neither_data_nor_a_model(cli, files, command):
    Path("log.html").write_text(FILES["log.csv"])
    Path("settings.txt").write_text("seed: 1\n")
    (version,) = Path("model").glob("version-*")

    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before, status = contents(), cli(*command.replace("VERSION", str(version)).split()).status
    assert any(cause in str(status) for cause in ("is the input", "holds data", "saved model"))
    assert contents() == before


def test_a_models_own_log_is_protected_whatever_its_columns(cli, monkeypatch):
    Path("plays.csv").write_text(text := "user,item,score\nann,a,1\nann,b,2\n")
    model = graphrec.train("plays.csv", "graph")
    with pytest.raises(GraphrecError, match="is the input"):
        graphrec.export(model, "neighbours", "plays.csv")
    monkeypatch.setattr(graphrec, "load", lambda *_, **__: model)
    assert "is the input" in cli("similar", "model", "a", "-o", "plays.csv").status
    assert Path("plays.csv").read_text() == text


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "model/out.csv"])
def test_a_job_replaces_its_own_output(cli, files, name):
    for command in ("recommend model --all-users", "export model graph", "simulate --events 50"):
        assert [cli(*command.split(), "-o", name).status for _ in range(2)] == [0, 0]
