"""Swing (Yang et al. 2020, arXiv 2010.05525)."""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from graphrec.data.ragged import Ragged, grouped
from graphrec.graph.csr import CsrMatrix
from graphrec.jit import in_threads, kernel
from graphrec.models.recipes import Space, TrainingData, between
from graphrec.models.spreading import Recency, Share, SpreadingRecipe
from graphrec.row_kernels import distinct

_ITEMS_PER_TASK = 512


class SwingRecipe(SpreadingRecipe):
    """w[i, j] = Σ (|I(u)|·|I(v)|) ** −½ / (alpha + |I(u) ∩ I(v)|) / n[j] ** damping.

    The sum is over the pairs of users u, v who both had i and j: two users who share little else
    are strong evidence. I(u) holds a user's latest `max_items` events, and an item consults a
    sample of `max_users`, which bounds the work on hubs and on very active users. With weights or
    a half-life, a pair's term is multiplied by the geometric mean of what j counts for in each.
    """

    recency: Recency = 1.5
    alpha: PositiveFloat = 5
    damping: Share = 0.5
    max_items: PositiveInt = 100
    max_users: PositiveInt = Field(200, le=5000)

    def space(self) -> Space:
        own = {"model.alpha": between(0.5, 20), "model.damping": between(0, 1, log=False)}
        return super().space() | own

    def edges(self, data: TrainingData) -> CsrMatrix:
        log = data.log
        shuffled = np.random.default_rng(data.config.seed).permutation(len(log.users))
        baskets, roots = self._baskets(data, shuffled)
        positions = grouped(baskets.values, len(log.items)).latest(self.max_users)
        fans = Ragged(baskets.owners()[positions.values], positions.offsets)
        scales = log.item_counts.clip(1).astype(np.float32) ** -self.damping

        def rows(first: int) -> CsrMatrix:
            bounds = fans.offsets[first : first + _ITEMS_PER_TASK + 1]
            room = baskets.lengths[fans.values[bounds[0] : bounds[-1]]].sum()
            items, offsets, swings = _swings(
                first, fans.values, bounds, baskets.values, baskets.offsets, roots, self.alpha, room
            )
            return CsrMatrix(Ragged(items, offsets), swings * scales[items]).best(self.neighbours)

        return CsrMatrix.stacked(*in_threads(rows, range(0, len(log.items), _ITEMS_PER_TASK)))

    def _baskets(self, data: TrainingData, users: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """Return these users' latest distinct items, and √(mean event weight) for each entry."""
        events = data.log.sequences
        edge_weights = data.log.edge_weights(data.config.graph.half_life)
        latest = events.latest(self.max_items).rows(users)
        baskets = latest.as_sets()
        if edge_weights is None:
            return baskets, np.ones(len(baskets.values), np.float32)
        own = Ragged(edge_weights, events.offsets).latest(self.max_items).rows(users).values
        sums, counts = (
            CsrMatrix(latest, each).sum_duplicates().at(baskets) for each in (own, own * 0 + 1)
        )
        return baskets, np.sqrt(sums / counts)


@kernel
def _swings(
    first: int,
    fans: np.ndarray,
    bounds: np.ndarray,
    baskets: np.ndarray,
    offsets: np.ndarray,
    roots: np.ndarray,
    alpha: float,
    room: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the unpruned Swing rows of the items from `first` on, as (items, offsets, scores).

    The users of item `first + r` are `fans[bounds[r]:bounds[r + 1]]`, and user u has the items
    `baskets[offsets[u]:offsets[u + 1]]`. `room` bounds the number of entries returned.
    """
    items, swings = np.empty(room, np.int32), np.empty(room, np.float32)
    ends, size = np.zeros_like(bounds), 0
    for row in range(len(bounds) - 1):
        users = fans[bounds[row] : bounds[row + 1]]
        others, members, shares, starts = _users_by_item(users, baskets, offsets, roots)
        pairs = np.zeros((len(users), len(users)), np.float32)
        for other in range(len(others)):
            group = members[starts[other] : starts[other + 1]]
            for u_index, u in enumerate(group):
                for v in group[:u_index]:
                    pairs[u, v] += 1
        weights = (offsets[users + 1] - offsets[users]) ** -0.5
        for u in range(len(users)):
            for v in range(u):
                pairs[u, v] = weights[u] * weights[v] / (alpha + pairs[u, v])
        for other, item in enumerate(others):
            group, swing = members[starts[other] : starts[other + 1]], 0.0
            if item != first + row and len(group) > 1:
                group_weights = shares[starts[other] : starts[other + 1]]
                for u_index, u in enumerate(group):
                    with_others = np.float32(0)
                    for v_index, v in enumerate(group[:u_index]):
                        with_others += pairs[u, v] * group_weights[v_index]
                    swing += with_others * group_weights[u_index]
                items[size], swings[size] = item, swing
                size += 1
        ends[row + 1] = size
    return items[:size], ends, swings[:size]


@kernel
def _users_by_item(
    users: np.ndarray, baskets: np.ndarray, offsets: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Invert these users' baskets, as (distinct items, members, their roots, starts).

    For the n-th item, the slice `starts[n]:starts[n + 1]` of the members holds the positions in
    `users` of those who have it, and that of the roots holds their entries in `roots` for it.
    """
    holders = np.repeat(np.arange(len(users)), offsets[users + 1] - offsets[users])
    held, held_roots, size = np.empty(len(holders), np.int32), np.empty(len(holders), np.float32), 0
    for user in users:
        for entry in range(offsets[user], offsets[user + 1]):
            held[size], held_roots[size] = baskets[entry], roots[entry]
            size += 1
    others, inverse = distinct(held)
    starts = np.zeros(len(others) + 1, np.int64)
    starts[1:] = np.cumsum(np.bincount(inverse))
    members, cursors = np.empty(len(held), np.uint32), starts.copy()
    shares = np.empty_like(held_roots)
    for event, index in enumerate(inverse):
        members[cursors[index]], shares[cursors[index]] = holders[event], held_roots[event]
        cursors[index] += 1
    return others, members, shares, starts
