"""node2vec on BlogCatalog: speed against PecanPy and fastnode2vec, macro-F1 against gensim."""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

import numpy as np
from gensim_peer import gensim_fit
from harness import data_folder, describe_machine, report, seconds
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import ShuffleSplit
from sklearn.multiclass import OneVsRestClassifier

import graphrec
from graphrec.jit import cores, in_threads
from graphrec_plugins.node2vec import Node2Vec
from graphrec_plugins.walks import Walks

HERE = Path(__file__).parent
PEERS_PYTHON = HERE.parent / ".venv-peers/bin/python"
SHAPE = {"dim": 128, "walks": 10, "length": 80, "window": 10, "p": 0.25, "q": 0.25}
PROTOCOL = {**SHAPE, "negatives": 5, "subsample": 1e-3, "epochs": 1, "learning_rate": 0.025}
RECIPE = Node2Vec(**PROTOCOL, noise_exponent=0.75, threads=cores())
PECANPY_MODES = ("SparseOTF", "PreComp")  # DenseOTF is far slower on a graph this sparse
SEEDS = 3


def peer_seconds(task: str, edges: Path, mode: str = "") -> float:
    (triangle := edges.with_name("triangle.tsv")).write_text("0\t1\n1\t2\n2\t0\n")
    job = json.dumps({**SHAPE, "mode": mode, "triangle": str(triangle)})
    command = [PEERS_PYTHON, HERE / "node2vec_peers.py", task, edges, job]
    elapsed = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    print(f"  {task} {mode}: {elapsed:.1f} s", flush=True)
    return elapsed


def walks_on(network: graphrec.Network, seed: int = 0, **changes: float) -> Walks:
    shape = RECIPE.model_copy(update=changes)
    return Walks(network.adjacency, shape.walks, shape.length, shape.p, shape.q, seed)


def walk_seconds(network: graphrec.Network, **biases: float) -> float:
    def walk() -> None:
        walks = walks_on(network, **biases)
        in_threads(walks.__getitem__, range(len(walks)))

    return median(seconds(walk) for _ in range(3))


def command_seconds(edges: Path) -> float:
    """The whole process, with its imports and its writing of word2vec text."""
    command = [sys.executable, "-m", "graphrec", "embed", "--edges", edges]
    command += ["-o", edges.with_name("vectors.txt")]
    settings = RECIPE.model_dump(exclude_unset=True)
    command += [f"--set=embedding.{key}={value}" for key, value in settings.items()]
    return median(
        seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(3)
    )


def race(edges: Path, network: graphrec.Network) -> None:
    by_mode = {mode: peer_seconds("pecanpy_walks", edges, mode) for mode in PECANPY_MODES}
    best = min(by_mode, key=by_mode.get)
    ours, theirs = walk_seconds(network), by_mode[best]
    report(f"walks, times PecanPy's {best}", theirs / ours, "≥", 10, f"ours {ours:.2f} s")
    extremes = [walk_seconds(network, p=p, q=q) for p in (1e-6, 1e6) for q in (1e-6, 1e6)]
    print(f"  the slowest walks with p and q of 1e-6 or 1e6: {max(extremes):.2f} s")

    peers = (
        peer_seconds("pecanpy_vectors", edges, best),
        peer_seconds("fastnode2vec_vectors", edges),
    )
    ours = command_seconds(edges)
    report("edges to vectors, times the faster", min(peers) / ours, "≥", 5, f"ours {ours:.2f} s")


def macro_f1(vectors: np.ndarray, labels: np.ndarray) -> float:
    """Each node is given as many labels as it truly has. The mean over five random halves."""
    scores = []
    for train, test in ShuffleSplit(5, train_size=0.5, random_state=0).split(vectors):
        model = OneVsRestClassifier(LogisticRegression(solver="liblinear"))
        logits = model.fit(vectors[train], labels[train]).decision_function(vectors[test])
        chosen = (-logits).argsort().argsort() < labels[test].sum(1, keepdims=True)
        scores.append(f1_score(labels[test], chosen, average="macro"))
    return mean(scores)


def classify(network: graphrec.Network, label_file: Path) -> None:
    nodes, kinds = np.loadtxt(label_file, int, unpack=True)
    labels = np.zeros((len(network.nodes), kinds.max() + 1), bool)
    labels[network.nodes.encode(nodes), kinds] = True
    labels = labels[:, labels.any(0)]
    scores = []
    for seed in range(SEEDS):
        peer, _ = gensim_fit(walks_on(network, seed), len(labels), RECIPE, RECIPE.window, seed)
        each = RECIPE.node_vectors(network, seed), peer.vectors, peer.centred(with_outputs=True)
        scores.append([macro_f1(np.nan_to_num(vectors), labels) for vectors in each])
    ours, theirs, summed = np.mean(scores, axis=0)
    detail = f"{ours:.4f} against {theirs:.4f}, or {summed:.4f} if summed as ours are"
    report("macro-F1 over gensim's", ours - theirs, "≥", -0.005, detail)


def main() -> None:
    data = data_folder(__doc__) / "blogcatalog"
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        edges = Path(folder) / "edges.tsv"
        edges.write_bytes(gzip.decompress((data / "edges.tsv.gz").read_bytes()))
        network = graphrec.read_edges(edges)
        race(edges, network)
    classify(network, data / "labels.tsv")


if __name__ == "__main__":
    main()
