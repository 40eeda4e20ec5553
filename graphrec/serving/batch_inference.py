"""Results for every user, a table at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from graphrec.data.ragged import blocks
from graphrec.graph.csr import CsrMatrix
from graphrec.jit import in_threads
from graphrec.recall.retriever import HISTORIES_PER_BATCH
from graphrec.serving.opened import Opened
from graphrec.tasks import TaskRunner

ROWS_PER_TABLE = 1 << 16


def recommend_for_all_users(
    model: Opened, k: int, include_seen: bool | None, allowed: np.ndarray | None, spread: TaskRunner
) -> Iterator[pa.Table]:
    k, count = min(k, len(model.items)), len(model.users)
    step = max(1, ROWS_PER_TABLE // max(k, 16))
    shards = [range(first, min(first + step, count)) for first in range(0, count, step)]
    work = partial(_table, k=k, include_seen=include_seen, allowed=allowed)
    return (table for _, table in spread(work, model, shards, ordered=True))


def _table(
    model: Opened, shard: range, k: int, include_seen: bool | None, allowed: np.ndarray | None
) -> pa.Table:
    def best(places: np.ndarray) -> CsrMatrix:
        users = shard.start + places
        return model.best(model.histories_of(users), k, include_seen, allowed, users)

    batches = blocks(len(shard), HISTORIES_PER_BATCH)
    found = CsrMatrix.stacked(*in_threads(best, batches, model.retriever.threads))
    items, titles = found.items, model.trained.titles
    columns = {
        "user": model.users.decode(shard.start + items.owners()),
        "item": model.items.decode(items.values),
        "rank": items.positions() + 1,
        "score": found.scores,
    }
    return pa.table(columns | ({} if titles is None else {"title": titles.take(items.values)}))
