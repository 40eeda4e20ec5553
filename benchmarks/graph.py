"""Building the graph of 20M events and 1M items, against scipy COO and a top-k loop.

Each builder runs in a fresh process. Memory is that process's peak, with the events in it.
"""

import multiprocessing
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse
from harness import describe_machine, report, seconds

import graphrec
from graphrec.data.ragged import Ragged

WINDOW, K = 2, 8


def ours(sequences: Ragged, num_items: int) -> np.ndarray:
    return graphrec.InterestGraph.from_sequences(sequences, num_items, WINDOW, K).weights


def peer(sequences: Ragged, num_items: int) -> np.ndarray:
    items, users = sequences.values, sequences.owners()
    counts = scipy.sparse.csr_array((num_items, num_items), dtype=np.float32)
    for gap in range(1, WINDOW + 1):
        near = (users[gap:] == users[:-gap]) & (items[gap:] != items[:-gap])
        pairs = (items[:-gap][near], items[gap:][near])
        counts += scipy.sparse.coo_array((np.ones(near.sum(), np.float32), pairs), counts.shape)
    counts += counts.T
    for row in np.flatnonzero(np.diff(counts.indptr) > K):
        weights = counts.data[counts.indptr[row] : counts.indptr[row + 1]]
        weights[np.argpartition(weights, -K)[:-K]] = 0
    counts.eliminate_zeros()
    return counts.data


def measure(build: Callable[[Ragged, int], np.ndarray], file: Path) -> tuple[float, float, float]:
    """Seconds, peak GiB, and the total weight kept, which no tie-break changes."""
    sequences, kept = Ragged(**np.load(file)), []
    num_items = int(sequences.values.max()) + 1
    build(Ragged(sequences[0], np.array([0, len(sequences[0])])), num_items)  # loads the kernels
    elapsed = min(seconds(lambda: kept.append(total(build(sequences, num_items)))) for _ in "12")
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return elapsed, int(peak) / 2**20, kept[0]


def total(weights: np.ndarray) -> float:
    return weights.sum(dtype=np.float64)


def main() -> None:
    describe_machine()
    log = graphrec.Simulator(events=20_000_000, items=1_000_000, domains=10_000).log()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "sequences.npz"
        np.savez(file, values=log.sequences.values, offsets=log.sequences.offsets)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            results = [pool.apply(measure, (build, file)) for build in (ours, peer)]
    (our_time, our_memory, our_weight), (time, memory, weight) = results
    if our_weight != weight:
        raise SystemExit(f"the graphs differ: total weights {our_weight} and {weight}")
    report("times scipy", time / our_time, "≥", 3, f"{our_time:.2f} against {time:.2f} s")
    detail = f"{our_memory:.2f} against {memory:.2f} GiB"
    report("share of scipy's memory", our_memory / memory, "≤", 1, detail)


if __name__ == "__main__":
    main()
