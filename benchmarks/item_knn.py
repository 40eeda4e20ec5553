"""`graph` against implicit's item-kNN: fitting, and the top 10 for every user.

Both start from events in memory, and fit on all but each user's last event, which is the test.
The peer's weighting and K are tuned one event earlier; `graph` keeps its defaults. The peer's time
is that of the quicker of its tuned model and its default one.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse
from harness import data_folder, describe_machine, events_of, report, seconds
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender, TFIDFRecommender

import graphrec

PEERS = [
    partial(kind, K=k)
    for kind in (CosineRecommender, TFIDFRecommender, BM25Recommender)
    for k in (20, 100, 400)
]


def without_last(log: graphrec.Interactions) -> tuple[graphrec.Interactions, np.ndarray]:
    """Every user here has five events or more, so none drops out."""
    last = log.sequences.ages() == 0
    earlier = log.with_rows(log.rows.where(~last))
    return earlier, earlier.items.encode(log.items.decode(log.sequences.values[last]))


def ours(log: graphrec.Interactions) -> pa.Table:
    return pa.concat_tables(graphrec.train(log, "graph").recommend_all(10, include_seen=False))


def theirs(make: Callable, log: graphrec.Interactions) -> np.ndarray:
    events = (np.ones(len(log)), log.sequences.values, log.sequences.offsets.astype(np.int32))
    matrix, model = scipy.sparse.csr_matrix(events), make()
    model.fit(matrix, show_progress=False)
    return model.recommend(np.arange(len(log.users)), matrix, N=10)[0]


def ndcg(lists: np.ndarray, targets: np.ndarray) -> float:
    hits = (lists == targets[:, None]) & (lists >= 0)
    return float((hits / np.log2(np.arange(2, 12))).sum(1).mean())


def race(name: str, log: graphrec.Interactions) -> None:
    train, test = without_last(log)
    tuning, validation = without_last(train)
    tuned = max(PEERS, key=lambda make: ndcg(theirs(make, tuning), validation))
    our_lists = train.items.encode(ours(train)["item"]).reshape(-1, 10)
    our_time, *peer_times = (
        min(seconds(partial(work, train)) for _ in range(3))
        for work in (ours, partial(theirs, tuned), partial(theirs, PEERS[0]))
    )
    detail = f"{our_time:.2f} s against {peer_times[0]:.2f} tuned, {peer_times[1]:.2f} by default"
    report(f"{name}, times as fast", min(peer_times) / our_time, "≥", 2, detail)
    peer = f"{tuned.func.__name__}, K={tuned.keywords['K']}"
    report(f"{name}, NDCG@10", ndcg(our_lists, test), "≥", ndcg(theirs(tuned, train), test), peer)


def main() -> None:
    data = data_folder(__doc__)
    describe_machine()
    warnings.filterwarnings("ignore", "Method expects CSR")  # implicit converts its own matrix
    for name in ("beauty", "sports", "lastfm", "ml-1m"):
        race(name, graphrec.read(events_of(data, name)))


if __name__ == "__main__":
    main()
