import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from gensim.models import KeyedVectors

import graphrec
from graphrec import GraphrecError
from graphrec.data.vocabulary import Vocabulary
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import configure
from graphrec.training.fitting import fitter_for

IDS = ["007", "7", "naïve", "=1+1", '"q"']
VALUES = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32) ** 9
VECTORS = graphrec.Vectors(Vocabulary(pa.array(IDS)), VALUES)


def as_lists(vectors):
    return vectors.ids.ids.to_pylist(), vectors.values.tolist()


@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz", "v.parquet"])
def test_a_round_trip_is_exact(tmp_path, name):
    VECTORS.save(tmp_path / name)
    assert as_lists(graphrec.read_vectors(tmp_path / name)) == as_lists(VECTORS)


@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz"])
def test_gensim_reads_ours_and_we_read_gensims(tmp_path, name):
    VECTORS.save(tmp_path / name)
    peer = KeyedVectors.load_word2vec_format(tmp_path / name)
    assert (peer.index_to_key, peer.vectors.tolist()) == as_lists(VECTORS)
    for header in (True, False):
        peer.save_word2vec_format(str(tmp_path / name), write_header=header)
        assert as_lists(graphrec.read_vectors(tmp_path / name)) == as_lists(VECTORS)


@pytest.mark.parametrize(
    "text", ["\ufeff2 2\r\na 1 2 \r\nb 3 4 \r\n\r\n", "a\t1\t2\nb\t3e0\t4.", " a  1  2\n\nb 3 4\n"]
)
def test_text_as_other_tools_write_it(tmp_path, text):
    (tmp_path / "v.txt").write_bytes(text.encode())
    assert as_lists(graphrec.read_vectors(tmp_path / "v.txt")) == (["a", "b"], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"item": [7, 9], "x": [1, 3], "y": [2.0, 4.0]}),
        pd.DataFrame({"item": [7, 9], "title": ["a", "b"], "embedding": [[1, 2], [3, 4]]}),
        pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], index=["7", "9"], columns=["x", "y"]),
        pd.DataFrame({"item": [5, 7, 9], "x": [0, 1, 3], "y": [0, 2, 4]}).iloc[[1, 2]],
        pd.DataFrame({"item": [7, 9], "x": [1, 3], "y": [2, 4]}).set_index("item"),
        pd.DataFrame({"vector": [[1, 2], [3, 4]], "item": [7, 9]}),
        pd.DataFrame({"id": [7, 9], "tags": [[0, 0], [1, 1]], "vector": [[1, 2], [3, 4]]}),
    ],
    ids=["columns", "lists", "ids in the index", "filtered", "named index", "ids last", "tags"],
)
def test_parquet_as_pandas_writes_it(tmp_path, frame):
    frame.to_parquet(tmp_path / "v.parquet", index=True)
    assert as_lists(graphrec.read_vectors(tmp_path / "v.parquet")) == (["7", "9"], [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no vectors"),
        (b"3 2\na 1 2\nb 3 4\n", "promises 3 vectors"),
        (b"a 1 2\nb 3\n", "'b' has 1 numbers"),
        (b"a 1 2\na 3 4\n", "more than one vector"),
        (b"a 1 nan\n", "not finite"),
        (b"a 1 x\n", "'x'"),
        (gzip.compress(b"a 1 2\n"), "not UTF-8"),
    ],
)
def test_a_broken_file_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(GraphrecError, match=rf"v\.txt: .*{cause}"):
        graphrec.read_vectors(tmp_path / "v.txt")


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"id": ["a", None], "x": [1.0, 2.0]}, "a row has no id"),
        ({"id": ["a"], "tags": [[1]], "latent": [[2]]}, "tags and latent all hold lists"),
        ({"x": [1.0], "y": [2.0]}, "no column of ids"),
    ],
)
def test_parquet_that_would_need_a_guess_is_refused(tmp_path, columns, cause):
    pd.DataFrame(columns).to_parquet(tmp_path / "v.parquet")
    with pytest.raises(GraphrecError, match=cause):
        graphrec.read_vectors(tmp_path / "v.parquet")


def test_vectors_list_their_ids():
    vectors = graphrec.Vectors(Vocabulary(pa.array(["7"])), VALUES[:1])
    assert (list(vectors), 7 in vectors, "8" in vectors) == (["7"], True, False)


def test_an_id_with_a_space_needs_parquet(tmp_path):
    with pytest.raises(GraphrecError, match="cannot hold the id 'a b'"):
        graphrec.Vectors(Vocabulary(pa.array(["a b"])), VALUES[:1]).save(tmp_path / "v.txt")
    assert not list(tmp_path.iterdir())


def test_a_model_starts_from_the_users_own_vectors(tmp_path, log_of, caplog):
    (tmp_path / "v.txt").write_text("other 9 9\nb 5 1\na 1 1\n")
    config = configure({"embedding.norm": 1}, model="din", embedding=tmp_path / "v.txt")
    trainer = fitter_for(TrainingData(log_of({"u": "ab", "v": "c"}), config))
    assert trainer.network.embedding.table().tolist() == [[-1, 0], [1, 0], [0, 0]]
    assert "lacks 1 items" in caplog.text
    with pytest.raises(GraphrecError, match="match no item"):
        fitter_for(TrainingData(log_of({"u": "x", "v": "y"}), config))
