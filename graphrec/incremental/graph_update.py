"""Updating the interest graph after a log has changed, by recounting only the affected rows."""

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
    """Turn the `graph` of the log `before` into the graph of the log `after`.

    `was` is the old config and `config` the new one. Returns the remap from old to new item
    indices, which holds the new graph, and the number of rows that were recounted.
    """
    window, k, half_life = config.graph.window, config.graph.k, config.graph.half_life
    edge_weights = before.edge_weights(was.graph.half_life), after.edge_weights(half_life)
    changed = _changed_items(before, after, window, edge_weights)
    sources = before.items.encode(after.items.ids)
    counted = InterestGraph.from_log(
        after, window, k, seed=config.seed, half_life=half_life, rows=changed
    )
    kept = IdRemap(sources, len(before.items), graph).moved_graph(graph)
    edges = CsrMatrix.joined(kept.edges.where(~changed[kept.neighbours.owners()]), counted.edges)
    updated = InterestGraph(edges, len(sources))
    return IdRemap(sources, len(before.items), updated), int(changed.sum())


def extended_graph(former: InterestGraph, remap: IdRemap, k: int) -> InterestGraph:
    """Renumber an embedding's own graph, and add a row for each new item.

    A new item's row is the weighted sum of its interest-graph neighbours' rows, cut to its k
    largest entries. Every row is then normalised.
    """
    graph = remap.moved_graph(former)
    added = remap.graph.edges.rows(remap.new).matmul(graph.edges).best(k)
    edges = CsrMatrix.joined(graph.edges, added.scatter_rows(remap.new, graph.num_nodes))
    return InterestGraph(edges.normalised(), graph.num_items)


def _changed_items(
    before: Interactions,
    after: Interactions,
    window: int,
    edge_weights: tuple[np.ndarray | None, np.ndarray | None],
) -> np.ndarray:
    """Return a mask over the items of `after` whose row of the graph may have changed.

    Those are the items within `window` events of a difference in a user's history, in either log.
    """
    renumbered = before.positives.renumbered(after.items, after.items.encode(before.items.ids))
    old, new = (
        (log.sequences.values, log.sequences.offsets, np.ones(len(log), "f4") if w is None else w)
        for log, w in zip((renumbered, after.positives), edge_weights, strict=True)
    )
    old_to_new = after.users.encode(before.users.ids)
    new_to_old = np.full(len(after.users), UNKNOWN, np.int32)
    stayed = np.flatnonzero(old_to_new != UNKNOWN)
    new_to_old[old_to_new[stayed]] = stayed
    changed = np.zeros(len(after.items) + 1, bool)  # the last is for items that have gone
    _mark_changed(*old, *new, old_to_new, window, changed)
    _mark_changed(*new, *old, new_to_old, window, changed)
    return changed[:-1]


@kernel
def _mark_changed(
    items: np.ndarray,
    offsets: np.ndarray,
    edge_weights: np.ndarray,
    other_items: np.ndarray,
    bounds: np.ndarray,
    other_weights: np.ndarray,
    other_users: np.ndarray,
    window: int,
    changed: np.ndarray,
) -> None:
    """Set `changed` for the items in or near the span where a history differs in the other log.

    The first three arrays are one log's histories, and the next three are the other log's.
    `other_users` has each user's index in the other log, or `UNKNOWN`. The span is what is left
    without the two histories' common prefix and suffix, widened by `window` on each side.
    """
    for user, other in enumerate(other_users):
        start, stop = offsets[user], offsets[user + 1]
        first, last = (0, 0) if other == UNKNOWN else (bounds[other], bounds[other + 1])
        while (
            start < stop
            and first < last
            and items[start] == other_items[first]
            and edge_weights[start] == other_weights[first]
        ):
            start, first = start + 1, first + 1
        while (
            start < stop
            and first < last
            and items[stop - 1] == other_items[last - 1]
            and edge_weights[stop - 1] == other_weights[last - 1]
        ):
            stop, last = stop - 1, last - 1
        if start < stop or first < last:
            low, high = max(start - window, offsets[user]), min(stop + window, offsets[user + 1])
            for item in items[low:high]:
                changed[item] = True
