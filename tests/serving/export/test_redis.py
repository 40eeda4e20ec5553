import json
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import redis

import graphrec
from graphrec import GraphrecError


@pytest.fixture
def url(tmp_path):
    assert shutil.which("redis-server"), "these tests need redis-server on the PATH"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", "hush"]
    with subprocess.Popen(
        ["redis-server", *options], cwd=tmp_path, stdout=subprocess.DEVNULL
    ) as server:
        for _ in range(500):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.01)
        yield f"redis://:hush@127.0.0.1:{port}/0"
        server.kill()


@pytest.fixture
def client(url):
    with redis.Redis.from_url(url) as connected:
        yield connected


def test_vectors_and_lists_are_the_models(model, url, client):
    assert "hush" not in graphrec.export(model, "redis", url, k=3, prefix="shop")[0]
    keys = {f"shop:{name}".encode() for name in ("about", "items", "users", "neighbours")}
    assert {*client.keys()} == keys and {client.ttl(key) for key in keys} == {-1}
    vector = np.frombuffer(client.hget("shop:items", "i3"), "<f4")
    np.testing.assert_array_equal(vector, model.retriever.vectors[model.items.encode(["i3"])[0]])
    expected = [[item, pytest.approx(score, abs=1e-5)] for item, score in model.similar("i3", 3)]
    assert json.loads(client.hget("shop:neighbours", "i3")) == expected
    assert client.hlen("shop:users") == len(model.users)


def test_readers_see_the_whole_old_export_or_the_whole_new(model, log_of, url, client, monkeypatch):
    monkeypatch.setattr("graphrec.serving.export.redis_hashes._FIELDS_PER_COMMAND", 5)
    small = graphrec.train(log_of({"u": ["a b\r\nDEL x", "*:{"]}), "graph")
    graphrec.export(small, "redis", url)
    assert {*client.hkeys("graphrec:neighbours")} == {b"a b\r\nDEL x", b"*:{"}
    seen = set()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(
            lambda: [graphrec.export(each, "redis", url) for each in [model, small] * 3]
        )
        while not job.done():
            reading = client.pipeline()
            for name in ("items", "users", "neighbours"):
                reading.hlen(f"graphrec:{name}")
            seen.add(tuple(reading.execute()))
    job.result()
    assert seen == {(0, 0, 2), (len(model.items), len(model.users), len(model.items))}


def test_a_full_server_keeps_the_old_export(model, log_of, url, client):
    graphrec.export(graphrec.train(log_of({"u": "ab"}), "graph"), "redis", url)
    client.config_set("maxmemory", client.info()["used_memory"] + 100_000)
    with pytest.raises(GraphrecError, match="memory"):
        graphrec.export(model, "redis", url, k=150)
    assert (client.hlen("graphrec:neighbours"), client.dbsize()) == (2, 2)


def test_other_data_and_the_password_are_safe(model, url, client):
    client.set("graphrec:users", "mine")
    with pytest.raises(GraphrecError, match="other data"):
        graphrec.export(model, "redis", url)
    assert client.get("graphrec:users") == b"mine"
    with pytest.raises(GraphrecError) as refusal:
        graphrec.export(model, "redis", url.replace("hush", "wrong-one"))
    assert "wrong-one" not in str(refusal.value)
