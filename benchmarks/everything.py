"""Every feature through Python, the command line and HTTP, beside a peer where there is one.

The logs are simulated with other settings than any that a default was chosen on. Networks train for
one epoch. A time in Python is of a second call, and one on the command line of a whole process.
"""

import argparse
import logging
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import faiss
import gensim
import httpx
import implicit
import networkx
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from harness import command_seconds, describe_machine, report, seconds, serving
from pyarrow import parquet

import graphrec

SIZES = {"small": (20_000, 1_500), "large": (1_000_000, 60_000)}


def show(feature: str, interface: str, ours: float, peer: str = "", theirs: float = 0) -> None:
    beside = f"{theirs / ours:6.1f}× {peer}, {1000 * theirs:,.1f} ms" if peer else ""
    print(f"{feature:<28}{interface:<8}{1000 * ours:>11,.1f} ms  {beside}", flush=True)


def python(feature: str, work, peer: str = "", theirs=None, repeats: int = 1) -> None:
    def timed(each) -> float:
        first = seconds(each)
        return first if first > 3 else median(seconds(each) for _ in range(repeats))

    show(feature, "Python", timed(work), peer, timed(theirs) if peer else 0)


def cli(feature: str, *arguments: object) -> None:
    show(feature, "CLI", command_seconds(*arguments))


def with_pandas(read, path: Path) -> tuple[np.ndarray, np.ndarray]:
    events = read(path)
    users, items = (pd.factorize(events[name], sort=True)[0] for name in ("user", "item"))
    order = np.lexsort((events["time"], users))
    return users[order], items[order]


def reading(path: Path) -> None:
    table, ids = pd.read_csv(path), {"user": str, "item": str}
    table.to_json(path.with_suffix(".jsonl"), orient="records", lines=True)
    table.to_parquet(path.with_suffix(".parquet"))
    for suffix, read in {
        ".csv": partial(pd.read_csv, dtype=ids),
        ".jsonl": partial(pd.read_json, lines=True, dtype=ids),
        ".parquet": pd.read_parquet,
    }.items():
        file = path.with_suffix(suffix)
        theirs = partial(with_pandas, read, file)
        python(f"read {suffix}", partial(graphrec.read, file), "pandas", theirs, repeats=3)
    cli("inspect", "inspect", path)


def fitting(path: Path, later: Path, folder: Path) -> None:
    log = graphrec.read(path)
    knn, matrix = implicit.nearest_neighbours.CosineRecommender(100), as_matrix(log)
    fit = partial(knn.fit, matrix, show_progress=False)
    python("train graph", lambda: graphrec.train(log, "graph"), "implicit", fit)
    users = np.arange(len(log.users))
    graph = graphrec.train(log, "graph")
    python(
        "graph, all users",
        lambda: list(graph.recommend_all()),
        "implicit",
        lambda: knn.recommend(users, matrix[users]),
    )
    python("smooth_graph", lambda: graphrec.smooth_graph(log))
    sentences = [log.items.decode(log.sequences[user]).to_pylist() for user in users]
    word2vec = partial(
        gensim.models.Word2Vec, sentences, vector_size=32, sg=1, min_count=1, epochs=1, workers=2
    )
    item2vec = {"embedding.dim": 32, "embedding.epochs": 1, "embedding.window": 5}
    python(
        "embed item2vec",
        lambda: graphrec.embed(log, "item2vec", config=item2vec),
        "gensim",
        word2vec,
    )
    cli("embed node2vec", "embed", path, "-o", folder / "vectors.parquet")
    for name in ("graph", "din", "pipeline"):
        cli(
            f"train {name}",
            "train",
            path,
            "-o",
            folder / name,
            f"--model={name}",
            *["--set=training.epochs=1"] * (name != "graph"),
        )
        cli(f"update {name}", "update", folder / name, later)
    cli(
        "compare pnn",
        "compare",
        path,
        "--model=pnn",
        "--embedding=plain,res",
        "--seeds=1",
        "--fresh",
        "--set=training.epochs=1",
    )


def as_matrix(log: graphrec.Interactions) -> scipy.sparse.csr_matrix:
    sets = log.item_sets
    return scipy.sparse.csr_matrix((np.ones(len(sets.values)), sets.values, sets.offsets))


def answering(folder: Path, pairs: Path) -> None:
    python("load", lambda: graphrec.load(folder))
    model, table = graphrec.load(folder), pd.read_csv(pairs)
    user, item = table.user[0], table.item[0]
    python("recommend", lambda: model.recommend(user), repeats=99)
    python("recommend --explain", lambda: model.recommend(user, explain=True), repeats=9)
    python("similar", lambda: model.similar(item), repeats=99)
    python(f"score {len(table):,} pairs", lambda: model.score(table.user, table.item))
    torch = median(
        seconds(lambda: subprocess.run([sys.executable, "-c", "import torch"])) for _ in "123"
    )
    ours = command_seconds("recommend", folder, "--user", user, repeats=3)
    show("recommend", "CLI", ours, "import torch", torch)
    report("  seconds beyond that", ours - torch, "≤", 1)
    cli("similar", "similar", folder, item)
    cli("score", "score", folder, pairs)
    with serving(folder) as (url, _), httpx.Client(base_url=url, trust_env=False) as client:
        for route, call in {
            "health": partial(client.get, "/health"),
            "recommend": partial(client.post, "/recommend", json={"user": user, "recent": [item]}),
            "similar": partial(client.get, "/similar", params={"item": item}),
            "score": partial(
                client.post, "/score", json={"user": user, "items": [*table.item[:100]]}
            ),
        }.items():
            show(
                route,
                "HTTP",
                median(seconds(lambda c=call: c().raise_for_status()) for _ in range(99)),
            )


def with_faiss(ids: pa.Array, vectors: np.ndarray, path: Path) -> None:
    """The same table. An item is taken to be its own nearest."""
    scores, found = (
        each[:, 1:] for each in faiss.knn(vectors, vectors, 51, faiss.METRIC_INNER_PRODUCT)
    )
    items, ranks = np.indices(found.shape).reshape(2, -1)
    columns = [ids.take(items), ids.take(found.ravel()), ranks + 1, scores.ravel()]
    parquet.write_table(pa.table(columns, ["item", "neighbour", "rank", "score"]), path)


def exporting(folder: Path, out: Path) -> None:
    model = graphrec.load(folder)
    export, vectors = partial(graphrec.export, model), model.retriever.vectors
    keyed = gensim.models.KeyedVectors(vectors.shape[1])
    keyed.add_vectors(model.items.ids.to_pylist(), vectors)
    python(
        "items as text",
        lambda: export("items", out / "a.txt"),
        "gensim",
        lambda: keyed.save_word2vec_format(out / "b.txt"),
    )
    python("users", lambda: export("users", out / "a.npy"))
    python(
        "neighbours",
        lambda: export("neighbours", out / "a.parquet"),
        "faiss, exact",
        lambda: with_faiss(model.items.ids, vectors, out / "b.parquet"),
    )
    python(
        "GraphML",
        lambda: export("graph", out / "a.graphml"),
        "networkx",
        lambda: networkx.write_graphml(model.graph.to_networkx(), out / "b.graphml"),
    )
    cli("index", "export", folder, "index", "-o", out / "a.faiss")
    cli("ONNX", "export", folder, "onnx", "-o", out / "a.onnx")
    cli("recommend --all-users", "recommend", folder, "--all-users", "-o", out / "a.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SIZES, default=SIZES)
    logging.disable(logging.WARNING)
    describe_machine()
    report("--help, seconds", command_seconds("--help", repeats=9), "≤", 0.3)
    report("demo, seconds", command_seconds("demo"), "≤", 60)
    for size in parser.parse_args().only:
        events, items = SIZES[size]
        simulator = graphrec.Simulator(
            events=events, items=items, domains=items // 50, events_per_user=25, skew=0.9, seed=7
        )
        table = pd.concat(each.to_pandas() for each in simulator.tables()).sort_values("time")
        with TemporaryDirectory() as name:
            folder, cut = Path(name), events * 99 // 100
            table[:cut].to_csv(folder / "old.csv", index=False)
            table[cut:].to_csv(folder / "new.csv", index=False)
            print(f"\n{size}: {events:,} events, {items:,} items")
            reading(folder / "old.csv")
            fitting(folder / "old.csv", folder / "new.csv", folder)
            for model in ("din", "pipeline"):
                print(f"\n{size}, {model}")
                answering(folder / model, folder / "new.csv")
            exporting(folder / "pipeline", folder)


if __name__ == "__main__":
    main()
