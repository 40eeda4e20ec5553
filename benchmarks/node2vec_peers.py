"""Times one peer for node2vec.py, in the peers' environment. Prints seconds as JSON.

Imports and numba's compiling are left out of each time, as if the peers had a compile cache.
"""

import json
import os
import sys
from argparse import Namespace

from harness import seconds

THREADS = os.cpu_count()


def pecanpy_walker(edges: str, job: Namespace):
    from pecanpy import pecanpy

    walker = getattr(pecanpy, job.mode)(p=job.p, q=job.q, workers=THREADS)
    walker.read_edg(edges, weighted=False, directed=False)
    return walker


def pecanpy_compile_seconds(job: Namespace) -> float:
    """It compiles its walk again at every call, which is all that a call on a triangle costs."""
    return min(
        seconds(lambda: pecanpy_walker(job.triangle, job).simulate_walks(1, 3)) for _ in "12"
    )


def pecanpy_walks(edges: str, job: Namespace) -> float:
    compiling, walker = pecanpy_compile_seconds(job), pecanpy_walker(edges, job)
    return seconds(lambda: walker.simulate_walks(job.walks, job.length - 1)) - compiling


def pecanpy_vectors(edges: str, job: Namespace) -> float:
    compiling, shape = pecanpy_compile_seconds(job), (job.walks, job.length - 1, job.window)
    return seconds(lambda: pecanpy_walker(edges, job).embed(job.dim, *shape, epochs=1)) - compiling


def fastnode2vec_vectors(edges: str, job: Namespace) -> float:
    from fastnode2vec import Graph, Node2Vec

    def embed(path: str) -> None:
        with open(path) as lines:  # noqa: PTH123
            graph = Graph([line.split() for line in lines], directed=False, weighted=False)
        shape = (job.dim, job.length, job.window, job.p, job.q)
        Node2Vec(graph, *shape, workers=THREADS, use_skipgram=True).train(epochs=job.walks)

    embed(job.triangle)
    return seconds(lambda: embed(edges))


if __name__ == "__main__":
    name, edges, job = sys.argv[1:]
    print(json.dumps(globals()[name](edges, Namespace(**json.loads(job)))))
