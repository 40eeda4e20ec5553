import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import graphrec
from graphrec import GraphrecError
from graphrec.data.datasets.movielens import fetch

ARCHIVES = {
    "ml-100k": {"u.data": "1\t20\t4\t9\n1\t10\t3\t8\n", "u.item": "", "README": "terms"},
    "ml-1m": {"ratings.dat": "1::20::4::9\n1::10::3::8\n", "movies.dat": "", "README": "terms"},
    "ml-latest-small": {
        "ratings.csv": "userId,movieId,rating,timestamp\r\n1,20,4.0,9\r\n1,10,3.0,8\r\n",
        "movies.csv": "",
        "README.txt": "terms",
    },
}


@pytest.fixture
def served(tmp_path):
    (tmp_path / "served").mkdir()
    for name, members in ARCHIVES.items():
        with zipfile.ZipFile(tmp_path / "served" / f"{name}.zip", "w") as archive:
            for member, text in members.items():
                archive.writestr(f"{name}/{member}", text)
    return tmp_path / "served"


@pytest.fixture
def url(served, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_release_reads_with_no_options(name, url, tmp_path, histories_of):
    log = graphrec.read(fetch(name, tmp_path / "data", url))
    assert (histories_of(log), log.positives.rating.tolist()) == ({"1": ["10", "20"]}, [3, 4])
    assert [path.read_text() for path in (tmp_path / "data").glob("README*")] == ["terms"]


def test_a_failed_download_leaves_nothing(url, served, tmp_path):
    (served / "ml-1m.zip").write_bytes((served / "ml-1m.zip").read_bytes()[:50])
    (served / "ml-100k.zip").unlink()
    for name, cause in (("ml-1m", "not a zip"), ("ml-100k", "404")):
        with pytest.raises(GraphrecError, match=cause):
            fetch(name, tmp_path / "data", url)
    assert not (tmp_path / "data").exists()


def test_other_files_are_not_overwritten(url, tmp_path):
    (tmp_path / "events.csv").write_text("mine")
    with pytest.raises(GraphrecError, match="other content"):
        fetch("ml-1m", tmp_path, url)
    assert (tmp_path / "events.csv").read_text() == "mine"
