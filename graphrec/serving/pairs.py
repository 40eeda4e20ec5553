"""Scores for given pairs of user and item."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphrec.data.ragged import Ragged, ranges, running_total
from graphrec.data.sampling.examples import Examples
from graphrec.data.vocabulary import UNKNOWN, Vocabulary, as_list, listed
from graphrec.errors import GraphrecError
from graphrec.serving.opened import Context, Opened

_PAIRS_PER_ROW = 64


def score_pairs(
    model: Opened, users: Iterable[Any], items: Iterable[Any], histories: Any, context: Context
) -> np.ndarray:
    users = listed(users)
    rows = model.users.find(users, "users, scored with no history" if histories is None else None)
    candidates = model.items.find(items, "items, scored as items without events")
    if len(rows) != len(candidates):
        raise GraphrecError(f"got {len(rows)} users and {len(candidates)} items to pair up")
    tokens, places = model.tokens(users, context), np.s_[:, 0]
    if histories is not None:
        pairs = Examples.after(_given(model.items, histories, len(rows)), candidates[:, None])
    elif tokens is not None:
        pairs = _after_users(model.log.sequences, rows, candidates[:, None])
    else:
        rows, places = _side_by_side(rows)
        grid = np.full((len(rows), places[1].max(initial=0) + 1), UNKNOWN)
        grid[places] = candidates
        pairs = _after_users(model.log.sequences, rows, grid)
    return model.shown(model.retriever.predict(replace(pairs, context=tokens))[places])


def _after_users(sequences: Ragged, rows: np.ndarray, candidates: np.ndarray) -> Examples:
    known = rows != UNKNOWN
    return Examples(sequences, rows * known, sequences.lengths[rows] * known, candidates)


def _given(items: Vocabulary, histories: Any, count: int) -> Ragged:
    is_arrow = isinstance(histories, pa.Array | pa.ChunkedArray)
    if not (is_arrow and pa.types.is_nested(histories.type)):
        cells = histories.to_pylist() if is_arrow else histories
        texts = [as_list(listed(each) if isinstance(each, str) else each) for each in cells]
        histories = pa.array(texts, pa.list_(pa.string()))
    if len(lists := items.encode_lists(histories)) != count:
        raise GraphrecError(f"got {len(lists)} histories for {count} pairs")
    return lists.where(lists.values != UNKNOWN)


def _side_by_side(users: np.ndarray) -> tuple[np.ndarray, Any]:
    """Lay pairs in a grid whose rows share the work on a history: their users, and each place."""
    _, groups, counts = np.unique(users, return_inverse=True, return_counts=True)
    width = min(len(users) // max(len(counts), 1), _PAIRS_PER_ROW) or 1
    ranks = np.empty(len(users), np.int64)
    ranks[np.argsort(groups, kind="stable")] = ranges(0 * counts, counts)
    first_rows = running_total(-(counts // -width))
    rows, owners = first_rows[groups] + ranks // width, np.empty(first_rows[-1], users.dtype)
    owners[rows] = users
    return owners, (rows, ranks % width)
