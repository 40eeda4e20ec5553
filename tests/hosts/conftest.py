import runpy
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "hosts"
sys.path.append(str(EXAMPLES))
attempts = []


def _refuse_the_network(event, arguments):
    internet = event == "socket.connect" and arguments[0].family != socket.AF_UNIX
    if internet or event == "socket.getaddrinfo":
        attempts.append(arguments)
        raise OSError("these tests use no network")


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore")  # the hosts have many of their own
    config.addinivalue_line("filterwarnings", "error:::graphrec")
    sys.addaudithook(_refuse_the_network)


@pytest.fixture(autouse=True)
def _offline_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["test"])  # RecBole reads them
    yield
    assert not attempts


@pytest.fixture(scope="session")
def clicks():
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / "clicks.py")))


@pytest.fixture(scope="session")
def example():
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
