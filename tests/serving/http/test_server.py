import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pandas as pd
import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.serving.requests import Request

BEARER = {"Authorization": "Bearer open-sesame"}


@contextmanager
def serving(folder, **environment):
    command = [sys.executable, "-m", "graphrec", "serve", folder, "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
                yield client
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("served"))
    with serving(folder, GRAPHREC_TOKEN="open-sesame") as connected:
        connected.headers.update(BEARER)
        yield connected


def pairs(reply):
    return [(row["item"], pytest.approx(row["score"], abs=1e-5)) for row in reply.json()["items"]]


@pytest.mark.parametrize(
    "body",
    [
        {"user": "u1"},
        {"user": "nobody", "k": 3},
        {"history": ["i1", "i2"], "include_seen": True, "block": ["i3"]},
        {"user": "u1", "allow": ["i5", "i6"], "explain": True},
    ],
)
def test_it_recommends_what_the_model_does(client, model, body):
    assert pairs(client.post("/recommend", json=body)) == model.recommend(**body)


def test_latest_events_take_effect_at_once(client, model, log, histories_of):
    best = model.recommend("u1")[0].item
    reply = client.post(
        "/recommend", json={"user": "u1", "recent": [best, "new"], "include_seen": False}
    )
    assert pairs(reply) == model.recommend(
        history=[*histories_of(log)["u1"], best], include_seen=False
    )
    assert reply.json()["unknown"] == {"recent": ["new"]}


def test_the_other_routes(client, model):
    assert pairs(client.get("/recommend?user=u2&k=4")) == model.recommend("u2", k=4)
    assert pairs(client.get("/similar?item=i1&k=4")) == model.similar("i1", 4)
    assert client.get("/similar?item=none").status_code == 404
    reply = client.post("/score", json={"user": "u1", "items": ["i1", 7]}).json()
    assert reply["scores"] == pytest.approx(model.score(["u1"] * 2, ["i1", 7]))
    assert reply["unknown"] == {"items": ["7"]}
    assert (
        'graphrec_request_seconds_count{route="/similar",status="404"} 1'
        in client.get("/metrics").text
    )
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert links and all(link[0] == "/" and client.get(link).is_success for link in links)


@pytest.mark.parametrize("name", ["din", "dssm", "graph"])
def test_requests_get_the_same_answers_together_as_alone(log, name):
    model = graphrec.train(log, name, config={} if name == "graph" else {"training.epochs": 1})
    requests = [
        *(
            Request(f"u{n}", recent=["i4"] * (n % 2), block=[f"i{n}"], k=3 + n % 2)
            for n in range(6)
        ),
        *(
            Request(history=[]),
            Request("nobody"),
            Request("u1", allow=[]),
            Request(history=["x", "i1"]),
        ),
    ]
    for request, (results, unknown) in zip(requests, model.answer(requests), strict=True):
        ((alone, its_own),) = model.answer([request])
        assert [(item, pytest.approx(score, abs=1e-5)) for item, score in results] == alone
        assert unknown == its_own


def test_a_bad_request_fails_alone(client):
    bodies = [{"user": "u1", "context": {"typo": 1} if n % 4 == 0 else None} for n in range(60)]
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda body: client.post("/recommend", json=body), bodies))
    assert [each.status_code for each in replies] == [409, 200, 200, 200] * 15


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (b'{"user": "u1", "k": 1001}', 422, "k: "),
        (b'{"history": [%s1]}' % (b"1," * 1000), 422, "history: "),
        (b'{"user": "u1", "history": []}', 422, "either a user or a history"),
        (b'{"user": "\\ud800"}', 422, "user: "),
        (b'{"user": "u1", "k": 99, "explain": true}', 422, "explain takes"),
        (b'{"usr": "u1"}', 422, "usr: "),
        (b"{", 422, "the body: "),
        (b" " * 2**20 + b"{}", 413, "over 1,048,576 bytes"),
        ([b" " * 2**19] * 3, 413, "over 1,048,576 bytes"),  # chunked, with no length given
    ],
    ids=range(9),
)
def test_limits_and_mistakes_are_named(client, content, status, message):
    content = iter(content) if isinstance(content, list) else content
    reply = client.post("/recommend", content=content, headers={"Content-Type": "application/json"})
    assert (reply.status_code, message in reply.json()["detail"]) == (status, True)


def test_the_token_guards_all_but_health_and_docs(client):
    for header in ("", "Bearer", "Bearer open-sesam", "Basic open-sesame"):
        for path in ("/recommend?user=u1", "/similar?item=i1", "/metrics"):
            assert client.get(path, headers={"Authorization": header}).status_code == 401
        assert client.get("/health", headers={"Authorization": header}).json()["status"] == "ok"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_another_address_needs_a_token(host, tmp_path):
    with pytest.raises(GraphrecError, match="GRAPHREC_TOKEN"):
        graphrec.serve(tmp_path, host, token=" ")
    with pytest.raises(GraphrecError, match="other machines could reach"):
        graphrec.serve(tmp_path, host)


def test_schemathesis_finds_nothing(client, tmp_path):
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{client.base_url}/openapi.json",
    ]
    options = ["--checks=all", "--max-examples=40", "--seed=0"]
    header = f"--header=Authorization: {BEARER['Authorization']}"
    done = subprocess.run(
        [*command, *options, header], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_new_models_are_taken_up_and_damaged_ones_refused(log, tmp_path):
    graphrec.train(log, "graph", output=tmp_path)

    def wait_for(condition):
        deadline = time.time() + 30
        while not condition(client.get("/health").json()):
            assert time.time() < deadline

    def hammer():
        statuses = set()
        while not finished:
            statuses.add(client.get("/recommend?user=u1").status_code)
        return statuses

    with serving(tmp_path) as client, ThreadPoolExecutor() as pool:
        finished = False
        job = pool.submit(hammer)
        try:
            assert client.get("/health", headers={"Host": "rebound.example"}).status_code == 403
            graphrec.update(
                tmp_path, pd.DataFrame({"user": ["u1"], "item": ["new"], "time": [2e9]})
            )
            wait_for(lambda health: health["items"] == len(log.items) + 1)
            (path,) = tmp_path.glob("*/model.safetensors")
            content = path.read_bytes()
            path.write_bytes(content[:-1])
            wait_for(lambda health: health["refused"])
            assert client.get("/similar?item=new").is_success
            path.write_bytes(content)
            wait_for(lambda health: not health["refused"])
        finally:
            finished = True
    assert job.result() == {200}


def test_every_field_of_a_query_takes_effect_or_is_refused(client, model):
    first, second, *_ = (each.item for each in model.recommend("u1", include_seen=False))
    base = {"user": "u1", "include_seen": False}
    cases = {
        "user": {"user": "u2"},
        "history": {"user": None, "history": ["i1", "i2"]},
        "recent": {"recent": [second, first]},
        "k": {"k": 2},
        "include_seen": {"include_seen": True, "k": 200},
        "allow": {"allow": [second]},
        "block": {"block": [first, second]},
        "explain": {"explain": True},
    }
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert {*cases, "context"} == {*schemas["Recommend"]["properties"]}
    for case in cases.values():
        fields = {name: value for name, value in (base | case).items() if value is not None}
        reply = client.get("/recommend", params=fields)
        assert pairs(reply) == model.recommend(**fields)
        assert reply.json() == client.post("/recommend", json=fields).json()
        assert reply.json() != client.get("/recommend", params=base).json()


def test_a_query_takes_comma_lists_and_ids_with_commas(log_of, tmp_path):
    items = ["Eat, Pray", "a", "b", "a,b", "c"]
    graphrec.train(log_of({"ann": ["start"], "bob": items}), "popular", output=tmp_path)
    with serving(tmp_path) as client:
        for blocked, gone in {
            "b,c": {"b", "c"},
            "Eat, Pray": {"Eat, Pray"},
            '"a,b"': {"a,b"},
            '"a","b"': {"a", "b"},
        }.items():
            reply = client.get("/recommend", params={"user": "ann", "block": blocked})
            assert {row["item"] for row in reply.json()["items"]} == {*items} - gone
        reply = client.get("/recommend?user=ann&block=a,b")
        assert (reply.status_code, "'\"a,b\"'" in reply.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("request_line", "body", "place"),
    [
        ("GET /recommend?user=u1&blok=i1", None, "blok"),
        ("GET /recommend?user=u1&user=u2", None, "user"),
        ("GET /recommend?user=u1&context=a", None, "use POST"),
        ("GET /recommend?user=u1&block=caf%E9", None, "not UTF-8"),
        ("GET /recommend?user=u1&history=i1", None, "either a user or a history"),
        ("GET /recommend?user=u1&explain=true&k=51", None, "explain takes"),
        ("GET /recommend?user=u1", '{"block": ["i1"]}', "the body"),
        ("GET /similar?item=i1&block=i2", None, "block"),
        ("GET /similar?item=i1&k=1&k=2", None, "k"),
        ("GET /health?deep=1", None, "the query"),
        ("GET /metrics?name=a", None, "the query"),
        ("POST /recommend?block=i1", '{"user": "u1"}', "the query"),
        ("POST /recommend", '{"user": "u1", "block": ["i1"], "block": []}', "block"),
        ("POST /score?user=u2", '{"user": "u1", "items": ["i1"]}', "the query"),
    ],
)
def test_what_would_be_ignored_is_refused(client, request_line, body, place):
    headers = {"Content-Type": "application/json"}
    reply = client.request(*request_line.split(), content=body, headers=headers)
    assert (reply.status_code, place in reply.json().get("detail", "")) == (422, True)


@pytest.mark.parametrize("token", ["", " \n"])
def test_an_empty_token_is_refused(token, cli, tmp_path, monkeypatch):
    with pytest.raises(GraphrecError, match="token is empty"):
        graphrec.serve(tmp_path, port=0, token=token)
    assert "token is empty" in cli("serve", tmp_path, "--port=0", "--token", token).status
    monkeypatch.setenv("GRAPHREC_TOKEN", token)
    assert "token is empty" in cli("serve", tmp_path, "--port=0").status


def test_stalled_connections_are_closed_and_busy_ones_are_not(client):
    head = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n"
    allowed = f"Authorization: {BEARER['Authorization']}\r\n\r\n".encode()
    health = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with ExitStack() as stack:

        def connect(start):
            address = (client.base_url.host, client.base_url.port)
            connection = stack.enter_context(socket.create_connection(address, timeout=3))
            connection.sendall(start)
            return connection

        stalled = [connect(start) for start in (b"", head[:20], head + allowed + b'{"user"')]
        refused, busy = connect(head + b"\r\n"), connect(b"")
        assert b"401" in refused.recv(4096)
        refused.sendall(b"{")
        for _ in range(6):
            time.sleep(2)
            busy.sendall(health)
            reply = b""
            while not reply.endswith(b"}"):
                part = busy.recv(4096)
                assert part
                reply += part
        for connection in (*stalled, refused):
            with suppress(ConnectionResetError):
                while connection.recv(4096):  # it times out if the connection is still open
                    pass
