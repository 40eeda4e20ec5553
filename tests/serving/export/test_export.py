import json

import faiss
import networkx
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from gensim.models import KeyedVectors

import graphrec
from graphrec import GraphrecError
from graphrec.models.resolve import is_ranker

BRIEF = {"training.epochs": 2, "embedding.dim": 8, "model.max_history": 4}


@pytest.fixture(scope="module")
def tower(log):
    return graphrec.train(log, "dssm", config=BRIEF)


def ids_beside(path):
    return json.loads(path.with_name(f"{path.name}.ids.json").read_text())


def test_every_format_holds_the_same_vectors(model, tmp_path):
    for name in ("v.parquet", "v.npy", "v.txt"):
        graphrec.export(model, "items", tmp_path / name)
    table, text = (
        pd.read_parquet(tmp_path / "v.parquet"),
        KeyedVectors.load_word2vec_format(tmp_path / "v.txt"),
    )
    assert (
        list(table.id)
        == text.index_to_key
        == ids_beside(tmp_path / "v.npy")
        == model.items.ids.to_pylist()
    )
    for found in (np.stack(table.vector), text.vectors, np.load(tmp_path / "v.npy")):
        np.testing.assert_array_equal(found, model.retriever.vectors)
    assert [p.name for p in sorted(tmp_path.iterdir()) if not p.is_symlink()] == [
        *("v.npy", "v.npy.ids.json", "v.parquet", "v.txt", "v.txt.seen.json")
    ]


@pytest.mark.parametrize("kind", ["exact", "hnsw", "ivf"])
def test_user_vectors_and_the_index_recommend_as_the_model_does(log, kind, tmp_path):
    index = {"kind": kind} | ({} if kind == "exact" else {"recall": 1})
    tower = graphrec.train(log, "dssm", config={**BRIEF, "index": index})
    graphrec.export(tower, "users", users := tmp_path / "users.npy")
    graphrec.export(tower, "index", index := tmp_path / "items.faiss")
    scores, places = faiss.read_index(str(index)).search(np.load(users)[:20], 1)
    for user, score, place in zip(ids_beside(users), scores[:, 0], places[:, 0], strict=False):
        expected = tower.score([user], [ids_beside(index)[place]])[0]
        best = tower.recommend(user, k=1, include_seen=True)[0].score
        assert score == pytest.approx(expected, abs=0.02) == pytest.approx(best, abs=0.02)


def test_a_rankers_user_is_the_mean_of_their_items(model, histories_of, log, tmp_path):
    graphrec.export(model, "users", tmp_path / "users.parquet")
    items = model.retriever.vectors[model.items.encode(histories_of(log)["u3"][-50:])]
    np.testing.assert_allclose(
        graphrec.read_vectors(tmp_path / "users.parquet")["u3"], items.mean(0), atol=1e-6
    )


def test_neighbours_are_the_nearest_by_cosine(model, tmp_path):
    graphrec.export(model, "neighbours", tmp_path / "near.csv", k=3)
    table, ids = pd.read_csv(tmp_path / "near.csv"), np.array(model.items.ids.to_pylist())
    vectors = model.retriever.vectors / np.linalg.norm(model.retriever.vectors, axis=1)[:, None]
    cosines = vectors @ vectors.T - 9 * np.eye(len(ids))
    assert list(table.item) == list(ids.repeat(3))
    assert list(table.neighbour) == list(ids[np.argsort(-cosines)[:, :3]].ravel())


def test_the_graph_comes_back_with_its_ids_as_typed(log_of, tmp_path):
    odd = ["007", 'a"<&>', "x,y", "é\tb"]
    model = graphrec.train(log_of({"u": odd, "v": odd[:2]}), "graph", config={"graph.window": 1})
    expected = {(odd[0], odd[1]): 2, (odd[1], odd[2]): 1, (odd[2], odd[3]): 1}
    expected |= {pair[::-1]: weight for pair, weight in expected.items()}
    for name in ("g.graphml", "g.graphml.gz"):
        graphrec.export(model, "graph", tmp_path / name)
        assert (
            networkx.get_edge_attributes(networkx.read_graphml(tmp_path / name), "weight")
            == expected
        )
    graphrec.export(model, "graph", tmp_path / "g.csv")
    rows = pd.read_csv(tmp_path / "g.csv", dtype={"source": str, "target": str})
    assert {(a, b): weight for a, b, weight in rows.itertuples(index=False)} == expected


@pytest.fixture(scope="module")
def add_context(simulator):
    events = pd.concat(table.to_pandas() for table in simulator.tables())
    return graphrec.read(
        events.assign(slot=[f"s{len(u) % 2}" for u in events.user]), features="slot"
    )


@pytest.mark.parametrize(
    ("name", "with_context"),
    [
        *((name, False) for name in ("pnn", "deepfm", "dien", "sasrec", "youtube-dnn")),
        *((name, True) for name in ("din", "wide-deep", "dssm")),
    ],
)
def test_onnx_scores_the_same_at_any_size(name, with_context, log, add_context, tmp_path):
    model = graphrec.train(add_context if with_context else log, name, "res-gcn", config=BRIEF)
    graphrec.export(model, "onnx", path := tmp_path / "model.onnx")
    session, ids = onnxruntime.InferenceSession(path), np.array([*ids_beside(path), "unknown"])
    rng = np.random.default_rng(0)
    for size, length, count in ((1, 1, 1), (7, 3, 2), (2, 0, 5), (200, 30, 1)):
        history, candidates = (rng.integers(-1, 12, (size, n)) for n in (length, count))
        users = [f"u{n}" for n in range(size)]
        inputs = {"history": history, **model.encode_context(users)}
        if is_ranker(model.config):
            (found,) = session.run(None, inputs | {"candidates": candidates})
        else:
            vectors = model.retriever.vectors[candidates] * (candidates >= 0)[..., None]
            found = np.einsum("bd,bcd->bc", session.run(None, inputs)[0], vectors)
        histories = ids[history].repeat(count, axis=0).tolist()
        expected = model.score(
            np.repeat(users, count), ids[candidates].ravel(), histories=histories
        )
        np.testing.assert_allclose(found.ravel(), expected, atol=1e-5)
    assert b"site-packages" not in path.read_bytes()


def test_large_weights_lie_beside_the_network(tower, tmp_path, monkeypatch):
    monkeypatch.setattr("graphrec.serving.export.onnx_files.MOST_BYTES_INSIDE", 0)
    assert len(graphrec.export(tower, "onnx", tmp_path / "m.onnx")) == 3
    history = tower.items.encode(["i1"]).astype(np.int64)[None]
    (user,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"history": history})
    expected = tower.recommend(history=["i1"], k=1, include_seen=True)[0].score
    assert (tower.retriever.vectors @ user[0]).max() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("part", "name", "message"),
    [
        ("items", "a.npy", "has no vectors"),
        ("index", "a.faiss", "has no vectors"),
        ("onnx", "a.onnx", "has no network"),
        ("neighbors", "a.csv", "did you mean 'neighbours'"),
        ("redis", "a.csv", "takes a URL"),
        ("users", "a.xlsx", ".npy"),
        ("neighbours", "graphrec.json", "part of a saved model"),
    ],
)
def test_what_cannot_be_exported_is_refused(part, name, message, log, tmp_path):
    with pytest.raises(GraphrecError, match=message):
        graphrec.export(graphrec.train(log, "graph"), part, tmp_path / name)
    assert not list(tmp_path.iterdir())
