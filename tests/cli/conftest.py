import logging
import sys
from typing import NamedTuple

import pytest

from graphrec.cli.app import main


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


@pytest.fixture
def events(simulator, tmp_path):
    simulator.write(tmp_path / "events.csv")
    return "events.csv"


@pytest.fixture
def quickly(quick):
    return [f"--set={key}={value}" for key, value in quick.items()]


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return "model"
