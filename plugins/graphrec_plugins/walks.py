"""node2vec's second-order walks, exact and in memory linear in the edges.

From t to v, the next node x has the weight of its edge times 1/p if x is t, 1 if t has an edge to
x, and 1/q otherwise. That splits into three parts: the way back; a base share for every other
edge; and a bonus for whichever of the near and the far nodes q favours. The first two are drawn
directly. Only the bonus needs rejection, so no p makes a step slow.
"""

from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.jit import in_threads, inner_kernel, kernel
from graphrec_plugins.skipgram.corpus import ITEMS_PER_CHUNK, Chunk

if TYPE_CHECKING:
    import scipy.sparse

NO_EDGE = -1


class _Graph(NamedTuple):
    """A graph in CSR form, with each row sorted by the edges' `ends`.

    If all edges weigh the same, `weights`, `running` and `heaviest` are empty.
    """

    offsets: np.ndarray
    ends: np.ndarray
    weights: np.ndarray
    running: np.ndarray  # each edge's weight plus those before it in its row
    heaviest: np.ndarray  # each node's largest edge weight


class Walks:
    """A corpus of `rounds` walks from each node, made again whenever a chunk is asked for.

    A walk has `length` nodes, or fewer if it meets a dead end. It depends on the seed alone.
    """

    def __init__(
        self,
        adjacency: "scipy.sparse.csr_array",
        rounds: int,
        length: int,
        p: float = 1,
        q: float = 1,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        rows = adjacency if adjacency.has_sorted_indices else adjacency.sorted_indices()
        offsets, weights = rows.indptr.astype(np.int64), rows.data.astype(np.float64)
        weights = weights if (weights != weights[:1]).any() else weights[:0]
        ends = rows.indices.astype(np.int32)
        self._graph = _Graph(offsets, ends, weights, *_summarise(offsets, weights))
        self._order = np.random.default_rng(seed).permutation(len(offsets) - 1)
        self._total, self._per_chunk = rounds * len(self._order), -(-ITEMS_PER_CHUNK // length)
        self._shape, self._seed, self._threads = (length, 1 / p, 1 / q), seed, threads

    def __len__(self) -> int:
        return -(-self._total // self._per_chunk)

    def __getitem__(self, number: int) -> Ragged:
        if number >= len(self):
            raise IndexError(number)
        first = number * self._per_chunk
        walks = np.arange(first, min(first + self._per_chunk, self._total))
        rng = np.random.default_rng([self._seed, 2, number])
        return Ragged(*_walk(self._graph, self._order[walks % len(self._order)], *self._shape, rng))

    def chunk(self, number: int, rng: np.random.Generator) -> Chunk:
        return Chunk(self[number])

    def counts(self) -> np.ndarray:
        counts, lock = np.zeros(len(self._order), np.int64), Lock()

        def count(number: int) -> None:
            nodes = self[number].values
            with lock:
                np.add.at(counts, nodes, 1)

        in_threads(count, range(len(self)), self._threads)
        return counts


@kernel
def _summarise(offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute `running` and `heaviest` of a `_Graph`."""
    running, heaviest = np.empty_like(weights), np.zeros(len(offsets) - 1 if len(weights) else 0)
    for node in range(len(heaviest)):
        so_far = 0.0
        for edge in range(offsets[node], offsets[node + 1]):
            running[edge] = so_far = so_far + weights[edge]
            heaviest[node] = max(heaviest[node], weights[edge])
    return running, heaviest


@kernel
def _walk(
    graph: _Graph,
    starts: np.ndarray,
    length: int,
    back: float,
    far: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Walk from each of `starts`, and return the values and offsets of a `Ragged` of nodes.

    `back` is 1/p, and `far` is 1/q.
    """
    nodes, offsets = np.empty(len(starts) * length, np.int32), np.zeros(len(starts) + 1, np.int64)
    for walk, start in enumerate(starts):
        first = size = offsets[walk]
        nodes[size], size = start, size + 1
        while size - first < length and _degree(graph, nodes[size - 1]):
            if size - first == 1 or back == far == 1:
                edge = _any_edge_but(graph, nodes[size - 1], NO_EDGE, rng)
            else:
                edge = _next_edge(graph, nodes[size - 2], nodes[size - 1], back, far, rng)
            nodes[size], size = graph.ends[edge], size + 1
        offsets[walk + 1] = size
    return nodes[: offsets[-1]], offsets


@inner_kernel
def _next_edge(
    graph: _Graph, t: int, v: int, back: float, far: float, rng: np.random.Generator
) -> int:
    """Draw the edge by which a walk leaves v, having come from t."""
    way_back = _find(graph, v, t)
    onward = _row_weight(graph, v) - _weight(graph, way_back)
    returning, base, bonus = back * _weight(graph, way_back), min(far, 1) * onward, abs(1 - far)

    # Near nodes are in both rows, so propose them from the shorter: hubs stay cheap.
    ceiling = graph.heaviest[v] if len(graph.weights) else 1.0
    from_t = far < 1 and _degree(graph, t) * ceiling < onward
    row, bound = (t, _degree(graph, t) * ceiling) if from_t else (v, onward)

    for attempts_left in range(_degree(graph, row), -1, -1):
        edge = NO_EDGE
        if not attempts_left:  # rejection has now cost as much as looking at every candidate
            edge, bound = _pick_favoured(graph, t, v, row, far, rng)
        point = rng.random() * (returning + base + bonus * bound)
        if point < returning:
            return way_back
        if point < returning + base:
            return _any_edge_but(graph, v, way_back, rng)
        if edge != NO_EDGE:
            return edge
        if from_t:
            proposal = graph.offsets[t] + int(rng.random() * _degree(graph, t))
            edge = _favoured(graph, t, v, row, proposal, far)
            if rng.random() * ceiling < _weight(graph, edge):
                return edge
        else:
            edge = _favoured(graph, t, v, row, _any_edge_but(graph, v, way_back, rng), far)
            if edge != NO_EDGE:
                return edge
    return graph.offsets[v]  # only if the weights underflow


@inner_kernel
def _favoured(graph: _Graph, t: int, v: int, row: int, edge: int, far: float) -> int:
    """Return v's edge to the node that `edge` leads to if it has the bonus, or else `NO_EDGE`.

    `edge` leaves the node `row`, which is t or v.
    """
    x = graph.ends[edge]
    if x == t:
        return NO_EDGE
    if row != v:
        return _find(graph, v, x)
    return edge if (_find(graph, t, x) == NO_EDGE) == (far > 1) else NO_EDGE


@inner_kernel
def _pick_favoured(
    graph: _Graph, t: int, v: int, row: int, far: float, rng: np.random.Generator
) -> tuple[int, float]:
    """Draw by weight one of the edges that have the bonus. Returns it and their total weight."""
    chosen, mass = NO_EDGE, 0.0
    for candidate in range(graph.offsets[row], graph.offsets[row + 1]):
        edge = _favoured(graph, t, v, row, candidate, far)
        mass += _weight(graph, edge)
        if edge != NO_EDGE and rng.random() * mass < _weight(graph, edge):
            chosen = edge
    return chosen, mass


@inner_kernel
def _any_edge_but(graph: _Graph, node: int, barred: int, rng: np.random.Generator) -> int:
    """Draw one of the node's edges by weight, other than `barred`, which may be `NO_EDGE`."""
    first, stop, gap = graph.offsets[node], graph.offsets[node + 1], _weight(graph, barred)
    point = rng.random() * (_row_weight(graph, node) - gap)
    if not len(graph.weights):
        edge = first + int(point)
        return edge + (barred != NO_EDGE and edge >= barred)
    if barred != NO_EDGE and point >= graph.running[barred] - gap:
        point += gap
    return _first_not_below(graph.running, first, stop, point)


@inner_kernel
def _find(graph: _Graph, node: int, end: int) -> int:
    """Return the index of the edge from `node` to `end`, or `NO_EDGE`."""
    edge = _first_not_below(graph.ends, graph.offsets[node], graph.offsets[node + 1], end)
    return edge if graph.ends[edge] == end else NO_EDGE


@inner_kernel
def _first_not_below(values: np.ndarray, first: int, stop: int, wanted: float) -> int:
    """Return the first index in [first, stop) whose value is at least `wanted`, or else the last.

    The binary search has no branches, because the CPU could not predict them.
    """
    size = stop - first
    while size > 1:
        half = size >> 1
        first += half * (values[np.uint64(first + half - 1)] < wanted)
        size -= half
    return first


@inner_kernel
def _degree(graph: _Graph, node: int) -> int:
    return graph.offsets[node + 1] - graph.offsets[node]


@inner_kernel
def _weight(graph: _Graph, edge: int) -> float:
    if edge == NO_EDGE:
        return 0.0
    return graph.weights[edge] if len(graph.weights) else 1.0


@inner_kernel
def _row_weight(graph: _Graph, node: int) -> float:
    if len(graph.weights):
        return graph.running[graph.offsets[node + 1] - 1]
    return float(_degree(graph, node))
