"""A model's vectors, neighbour lists and graph edges, labelled with raw ids for export."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from graphrec.data.io.vectors import Vectors
from graphrec.data.ragged import blocks
from graphrec.data.seen_events import SeenEvents
from graphrec.errors import GraphrecError
from graphrec.recall.retriever import HISTORIES_PER_BATCH
from graphrec.serving.recommender import ROWS_PER_TABLE, Recommender


def item_vectors(model: Recommender) -> Vectors:
    if model.retriever.vectors is None:
        raise GraphrecError(f"{model.title} has no vectors; export its neighbours or its graph")
    return Vectors(model.items, model.retriever.vectors, SeenEvents.of(model.log))


def user_vectors(model: Recommender) -> Vectors:
    """Encode each user from all of their events. A user with no positives gets zeros."""
    values = np.empty((len(model.users), item_vectors(model).values.shape[1]), np.float32)
    for users in blocks(len(values), 4 * HISTORIES_PER_BATCH):
        query = model.queries.with_context(model.queries.for_users(users))
        values[users] = model.retriever.core.user_vectors(query)
    return Vectors(model.users, values)


def neighbours(model: Recommender, k: int) -> Iterator[pa.Table]:
    """Yield tables of item, neighbour, rank and score. No item's rows span two tables."""
    for items in blocks(len(model.items), min(1024, 1 + ROWS_PER_TABLE // k)):
        found = model.similarity.nearest(items, k, in_bulk=True)
        columns = {
            "item": model.items.decode(items[found.items.owners()]),
            "neighbour": model.items.decode(found.items.values),
            "rank": found.items.positions() + 1,
            "score": found.scores,
        }
        yield pa.table(columns)


def edges(model: Recommender) -> Iterator[pa.Table]:
    """Yield the interest graph as tables of source, target and weight, which `read_edges` reads."""
    graph = model.graph
    for items in blocks(graph.num_items, ROWS_PER_TABLE):
        span = slice(*graph.neighbours.offsets[[items[0], items[-1] + 1]])
        sources = model.items.decode(items.repeat(graph.neighbours.lengths[items]))
        targets = model.items.decode(graph.neighbours.values[span])
        yield pa.table({"source": sources, "target": targets, "weight": graph.weights[span]})
