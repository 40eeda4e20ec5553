import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors

import graphrec


@pytest.mark.parametrize("method", ["item2vec", "node2vec", "siamese"])
def test_the_command_writes_what_python_returns(cli, events, method):
    flags = ["--method", method, "--seed=3", "--set=embedding.threads=1", "--set=embedding.dim=5"]
    result = cli("embed", events, "-o", "v.txt", "--json", *flags)
    expected = graphrec.embed(
        events, method, seed=3, config={"embedding": {"threads": 1, "dim": 5}}
    )
    written = KeyedVectors.load_word2vec_format("v.txt")
    assert json.loads(result.out) == {"output": "v.txt", "vectors": len(expected), "dim": 5}
    assert np.array_equal(written[expected.ids.ids.to_pylist()], expected.values)
    assert "loss by epoch" in result.err


def test_its_vectors_go_back_into_a_model_that_outlives_the_file(cli, events):
    cli("embed", events, "-o", "v.parquet")
    trained = cli("train", events, "-o", "m", "--embedding=v.parquet", "--set=training.epochs=1")
    assert not trained.status
    Path("v.parquet").unlink()
    assert len(graphrec.load("m").similar("i1")) == 10


def test_a_file_that_the_method_reads_is_not_written_over(cli, events):
    Path("g.txt").write_text("item,group\ni1,a\n")
    flags = ["--method=item2vec", "--set=embedding.groups=g.txt"]
    assert "is the input" in cli("embed", events, "-o", "g.txt", *flags).status


def test_an_edge_list_needs_no_torch(tmp_path):
    (tmp_path / "edges.txt").write_text("".join(f"{n} {(n + 1) % 50}\n" for n in range(50)))
    command = [sys.executable, "-X", "importtime", "-m", "graphrec", "embed", "--edges=edges.txt"]
    result = subprocess.run([*command, "-o", "v.txt"], cwd=tmp_path, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numba" in imported
    assert "torch" not in imported
    assert len(graphrec.read_vectors(tmp_path / "v.txt")) == 50


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "v.txt"], "either a log, or --edges"),
        (["events.csv", "-o", "v.txt", "--directed"], "either a log, or --edges"),
        (["events.csv", "-o", "events.csv"], "is the input"),
        (["events.csv", "-o", "events.csv/v.txt"], "not a folder"),
        (["events.csv", "-o", "v.txt", "--set=embedding.dim=1000000000000"], "out of memory"),
        (["events.csv", "-o", "v.bin"], "name a .txt file"),
        (["events.csv", "-o", "v.txt", "--method=node2vek"], "node2vec"),
        (["events.csv", "-o", "v.txt", "--set=embedding.p=0"], "embedding.p cannot be 0"),
        (["events.csv", "-o", "v.txt", "--set=embedding.negatives=0"], "nothing is learned"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(cli, events, arguments, cause):
    assert cause in cli("embed", *arguments).status
    assert [path.name for path in Path().iterdir()] == [events]
