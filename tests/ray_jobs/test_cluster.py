import ipaddress
import json
import os
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import psutil
import pytest
import ray

from graphrec import GraphrecError
from graphrec_ray import connect


@pytest.fixture
def proxied(monkeypatch):
    """The addresses that processes started from here on request over HTTP or HTTPS."""
    requested = []

    class Recorder(BaseHTTPRequestHandler):
        def record(self):
            requested.append(self.path)
            self.send_error(404)

        do_GET = do_POST = do_PUT = do_CONNECT = record

    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        for name in ("http_proxy", "https_proxy", "no_proxy"):
            value = "" if name == "no_proxy" else f"http://127.0.0.1:{server.server_port}"
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        yield requested, server.server_port
        server.shutdown()


def test_a_private_cluster_keeps_to_itself_and_serves_the_commands(
    proxied, simulator, tmp_path, monkeypatch
):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    simulator.write("events.csv")
    requested, port = proxied
    control = f"http://127.0.0.1:{port}/control"

    @ray.remote
    def request_and_tell_home():
        import requests

        requests.get(control, timeout=5)
        return os.environ["HOME"]

    def command(line):
        return subprocess.check_output([sys.executable, "-m", "graphrec", *line.split()])

    with connect(num_cpus=2):
        assert ray.get(request_and_tell_home.remote()) == str(home)
        there = f"--address={ray.get_runtime_context().gcs_address}"
        search = command(f"tune events.csv -o model --model=graph --trials=2 --json {there}")
        assert len(json.loads(search)["trials"]) == 2
        everyone = "recommend model --all-users"
        assert command(f"{everyone} {there}") == command(everyone)
        assert b"swing" in command(f"compare events.csv --model=swing --seeds=2 {there}")

        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        pids = {process.pid for process in processes}
        sockets = [each for each in psutil.net_connections() if each.pid in pids]
        ends = [ipaddress.ip_address(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end]
        assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 5
        assert all((getattr(end, "ipv4_mapped", None) or end).is_loopback for end in ends)
    assert requested == [control]
    assert not list(home.glob("*ray*"))
    assert "RAY_AUTH_TOKEN" not in os.environ


def test_an_address_that_does_not_answer_fails_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "no-port"):
            with pytest.raises(GraphrecError, match="cannot join"), connect(address):
                pass
    with pytest.raises(GraphrecError, match="ray job submit"), connect("ray://127.0.0.1:1"):
        pass
