import logging
import os
import signal
import sys
from typing import NamedTuple

import pandas as pd
import pytest
import torch
from hypothesis import settings

import graphrec
from graphrec.cli.app import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime reports its use to Microsoft
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# A shell has background jobs ignore Ctrl-C, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _seeded_and_contained(monkeypatch, tmp_path):
    torch.manual_seed(0)
    monkeypatch.setenv("GRAPHREC_CACHE", str(tmp_path / "cache"))


class Result(NamedTuple):
    status: object
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Runs the command in this process, inside a temporary folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("graphrec"), "handlers", [])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["graphrec", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(ended.value.code, *capfd.readouterr())

    return run


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["numba", "torch"])
def backend(request, monkeypatch):
    """Runs a test on the CPU kernels, and again on the plain torch that a GPU takes."""
    if request.param == "torch":
        monkeypatch.setattr("torch.compiler.is_compiling", lambda: True)


@pytest.fixture(scope="session")
def simulator():
    return graphrec.Simulator(events=4000, items=200, domains=10, noise=0.05, interests=2)


@pytest.fixture(scope="session")
def log(simulator):
    return simulator.log()


@pytest.fixture(scope="session")
def log_without_repeats():
    simulator = graphrec.Simulator(events=5000, items=300, domains=10, noise=0.05, interests=2)
    return graphrec.read(next(simulator.tables()).to_pandas().drop_duplicates(["user", "item"]))


@pytest.fixture(scope="session")
def quick():
    """Settings that train in a fraction of a second."""
    return {
        "model": "din",
        "embedding.dim": 8,
        "model.hidden": [16],
        "training.batch_size": 256,
        "training.learning_rate": 0.02,
        "training.max_epochs": 3,
        "split": "last",
    }


@pytest.fixture(scope="session")
def model(log, quick):
    return graphrec.train(log, config={**quick, "training.epochs": 5})


@pytest.fixture(scope="session")
def log_of():
    """Makes a log from {user: items}."""

    def make(histories):
        rows = [(user, item) for user, items in histories.items() for item in items]
        return graphrec.read(pd.DataFrame(rows, columns=["user", "item"]))

    return make


@pytest.fixture(scope="session")
def histories_of():
    """Turns a log back into {user: items}."""

    def unpack(log):
        users = enumerate(log.users.ids.to_pylist())
        return {user: log.items.decode(log.sequences[row]).to_pylist() for row, user in users}

    return unpack
