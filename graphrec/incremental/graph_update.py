"""The interest graph of a changed log, from counting only the rows that can differ."""

import numpy as np

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.data.vocabulary import UNKNOWN
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.interest_graph import InterestGraph
from graphrec.incremental.id_remap import IdRemap
from graphrec.jit import kernel


def updated_graph(
    graph: InterestGraph, before: Interactions, was: Config, after: Interactions, config: Config
) -> tuple[IdRemap, int]:
    """The items' remap with the graph of `after`, and how many of its rows were counted."""
    window, k, half_life = config.graph.window, config.graph.k, config.graph.half_life
    edge_weights = before.edge_weights(was.graph.half_life), after.edge_weights(half_life)
    changed, sources = (
        _changed_items(before, after, window, edge_weights),
        before.items.encode(after.items.ids),
    )
    counted = InterestGraph.from_log(
        after, window, k, seed=config.seed, half_life=half_life, rows=changed
    )
    kept = IdRemap(sources, len(before.items), graph).moved_graph(graph)
    edges = CsrMatrix.joined(kept.edges.where(~changed[kept.neighbours.owners()]), counted.edges)
    return IdRemap(sources, len(before.items), InterestGraph(edges, len(sources))), int(
        changed.sum()
    )


def extended_graph(former: InterestGraph, remap: IdRemap, k: int) -> InterestGraph:
    """An embedding's own graph. A new item gets the k largest entries of its neighbours' rows."""
    graph = remap.moved_graph(former)
    added = remap.graph.edges.rows(remap.new).matmul(graph.edges).best(k)
    edges = CsrMatrix.joined(graph.edges, added.placed(remap.new, graph.num_nodes))
    return InterestGraph(edges.normalised(), graph.num_items)


def _changed_items(
    before: Interactions,
    after: Interactions,
    window: int,
    edge_weights: tuple[np.ndarray | None, np.ndarray | None],
) -> np.ndarray:
    """Marks the items of `after` that stand, in either log, within a window of a difference."""
    renumbered = before.positives.renumbered(after.items, after.items.encode(before.items.ids))
    old, new = (
        (
            log.sequences.values,
            log.sequences.offsets,
            np.ones(len(log), "f4") if own is None else own,
        )
        for log, own in zip((renumbered, after.positives), edge_weights, strict=True)
    )
    later_selves, earlier_selves = (
        after.users.encode(before.users.ids),
        np.full(len(after.users), UNKNOWN, np.int32),
    )
    stayed = np.flatnonzero(later_selves != UNKNOWN)
    earlier_selves[later_selves[stayed]] = stayed
    changed = np.zeros(len(after.items) + 1, bool)  # the last is for items that have gone
    _mark(*old, *new, later_selves, window, changed)
    _mark(*new, *old, earlier_selves, window, changed)
    return changed[:-1]


@kernel
def _mark(
    items: np.ndarray,
    offsets: np.ndarray,
    edge_weights: np.ndarray,
    others: np.ndarray,
    bounds: np.ndarray,
    other_weights: np.ndarray,
    twins: np.ndarray,
    window: int,
    changed: np.ndarray,
) -> None:
    """A history differs from its twin between the start and the end that they share."""
    for user, twin in enumerate(twins):
        start, stop = offsets[user], offsets[user + 1]
        first, last = (0, 0) if twin == UNKNOWN else (bounds[twin], bounds[twin + 1])
        while (
            start < stop
            and first < last
            and items[start] == others[first]
            and edge_weights[start] == other_weights[first]
        ):
            start, first = start + 1, first + 1
        while (
            start < stop
            and first < last
            and items[stop - 1] == others[last - 1]
            and edge_weights[stop - 1] == other_weights[last - 1]
        ):
            stop, last = stop - 1, last - 1
        if start < stop or first < last:
            for item in items[
                max(start - window, offsets[user]) : min(stop + window, offsets[user + 1])
            ]:
                changed[item] = True
