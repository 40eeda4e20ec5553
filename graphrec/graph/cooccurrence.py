"""Windowed co-occurrence counts, pruned row by row so that the full matrix never exists."""

from itertools import pairwise

import numpy as np

from graphrec.data.ragged import Ragged, grouped, running_total
from graphrec.errors import GraphrecError
from graphrec.graph.csr import CsrMatrix
from graphrec.jit import CORES, in_threads, inner_kernel, kernel, scramble
from graphrec.simd import LOOKAHEAD, prefetch

_GAP = -1  # stands between sequences, and stops a window
_EVENTS_PER_TASK = 1 << 20
_ONE, _HALF, _GOLDEN = np.uint64(1), np.uint64(32), np.uint64(0x9E3779B97F4A7C15)


def reach_of(sequences: Ragged, window: int, k: int) -> int:
    """As much of a caller's window as any sequence can fill."""
    if window < 1 or k < 1:
        raise GraphrecError(f"window and k must be at least 1, not {window} and {k}")
    return min(window, sequences.lengths.max(initial=1))


def strongest_neighbours(
    sequences: Ragged,
    window: np.ndarray,
    k: int,
    keys: np.ndarray,
    seed: int,
    scales: np.ndarray | None = None,
    loops: bool = False,
    edge_weights: np.ndarray | None = None,
    rows: np.ndarray | None = None,
) -> CsrMatrix:
    """Each item's k strongest neighbours, strongest first, and their weights.

    A neighbour gains `window[0, d]` each time it comes d + 1 places before the item, and
    `window[1, d]` when it comes as far after, times that event's entry in `edge_weights`. Its sum
    is then multiplied by its entry in `scales`.

    Equal weights are ordered by a hash of the seed and both items' `keys`, so a row depends on
    nothing but its own events. With `loops`, an item that repeats is its own neighbour. Given
    the mask `rows`, the other items get none.
    """
    num_items = len(keys)
    tape = _join(sequences.values, sequences.offsets)
    counted = tape if rows is None else np.where(rows[tape], tape, np.int32(_GAP))
    by_item = grouped(counted, num_items)
    places, bounds = by_item.values, by_item.offsets
    room = running_total(np.minimum(np.diff(bounds) * window.size, min(k, num_items)))
    neighbours, counts = np.empty(room[-1], np.int32), np.zeros(room[-1], np.float32)
    keys = _salted(keys, np.uint64(seed))
    if edge_weights is not None:
        edge_weights, given = np.zeros(len(tape), np.float32), edge_weights
        edge_weights[tape != _GAP] = given

    def count(rows: tuple[int, int]) -> None:
        _count_rows(
            *rows,
            tape,
            places,
            bounds,
            window,
            edge_weights,
            scales,
            loops,
            keys,
            room,
            neighbours,
            counts,
        )

    per_task = min(_EVENTS_PER_TASK, len(places) // (2 * CORES) + 1)
    cuts = np.searchsorted(bounds, np.arange(0, len(places), per_task))
    cuts = cuts[cuts < num_items]
    in_threads(count, pairwise([*np.unique(cuts).tolist(), num_items]))
    offsets = _close_up(neighbours, counts, room)
    for each in (neighbours, counts):
        each.resize(offsets[-1], refcheck=False)  # in place, since they may fill most of the memory
    return CsrMatrix(Ragged(neighbours, offsets), counts)


@kernel
def _close_up(neighbours: np.ndarray, counts: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Move the rows together, over the room that they left unused."""
    offsets, size = np.zeros_like(room), 0
    for item in range(len(room) - 1):
        for slot in range(room[item], room[item + 1]):
            neighbours[size], counts[size] = neighbours[slot], counts[slot]
            size += counts[slot] > 0
        offsets[item + 1] = size
    return offsets


@kernel
def _join(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    tape = np.full(len(values) + len(offsets), _GAP, np.int32)
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1]):
            tape[place + row + 1] = values[place]
    return tape


@kernel
def _salted(keys: np.ndarray, seed: np.uint64) -> np.ndarray:
    salt = scramble(seed + np.uint64(1))
    return np.array([scramble(key + salt) for key in keys], np.uint64)


@kernel
def _count_rows(
    first: int,
    stop: int,
    tape: np.ndarray,
    places: np.ndarray,
    bounds: np.ndarray,
    window: np.ndarray,
    edge_weights: np.ndarray | None,
    scales: np.ndarray | None,
    loops: bool,
    keys: np.ndarray,
    room: np.ndarray,
    neighbours: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A row is added up in a hash table of its own size, which stays in the cache."""
    most = min(len(keys), np.diff(bounds[first : stop + 1]).max() * window.size)
    size = _table_size(most)
    tally, holders, met = (
        np.zeros(size),
        np.full(size, _GAP, np.int32),
        np.empty(most + 1, np.uint32),
    )
    ranked, others = np.empty(most, np.uint64), np.empty(most, np.int32)
    for item in range(first, stop):
        visits = bounds[item + 1] - bounds[item]
        num_met, mask = 0, np.uint32(_table_size(min(most, visits * window.size)) - 1)
        for visit in range(bounds[item], bounds[item + 1]):
            ahead = np.int64(places[min(visit + LOOKAHEAD, len(places) - 1)])
            for shift in (-window.shape[1], 0, window.shape[1]):
                prefetch(tape, ahead + shift // 2)
            for side, direction in enumerate((-1, 1)):
                for distance in range(window.shape[1]):
                    place = np.int64(places[visit]) + direction * (distance + 1)
                    other = tape[place]
                    if other == _GAP or window[side, distance] == 0:
                        break
                    slot = np.uint32(np.uint64(other) * _GOLDEN >> np.uint64(32)) & mask
                    while holders[slot] != _GAP and holders[slot] != other:
                        slot = np.uint32(slot + 1) & mask
                    met[num_met] = slot
                    num_met += holders[slot] == _GAP
                    holders[slot] = other
                    strength = 1 if edge_weights is None else edge_weights[place]
                    tally[slot] += window[side, distance] * strength
                    prefetch(keys, other)
                    if scales is not None:
                        prefetch(scales, other)
        for rank, slot in enumerate(met[:num_met]):
            other = holders[slot]
            weight = (
                tally[slot] * (loops or other != item) * (1 if scales is None else scales[other])
            )
            tie_break = scramble(keys[item] * np.uint64(3) + keys[other]) >> _HALF
            # The bits of positive floats sort as the floats do.
            ranked[rank] = np.uint64(np.float32(weight).view(np.uint32)) << _HALF | tie_break
            others[rank], tally[slot], holders[slot] = other, 0, _GAP
        row = slice(room[item], room[item + 1])
        _keep_strongest(ranked[:num_met], others, neighbours[row], counts[row])


@inner_kernel
def _table_size(entries: int) -> int:
    size = 16
    while size < 2 * entries:
        size *= 2
    return size


@inner_kernel
def _keep_strongest(
    ranked: np.ndarray, others: np.ndarray, neighbours: np.ndarray, counts: np.ndarray
) -> None:
    """Fill one row by insertion. The best so far are kept at the start of `ranked`."""
    kept = 0
    for rank in range(len(ranked)):
        strength = ranked[rank]
        if kept == len(neighbours) and strength <= ranked[kept - 1]:
            continue
        kept = min(kept + 1, len(neighbours))
        slot = np.uint64(kept - 1)
        while slot > 0 and ranked[slot - _ONE] < strength:
            ranked[slot], neighbours[slot] = ranked[slot - _ONE], neighbours[slot - _ONE]
            slot -= _ONE
        ranked[slot], neighbours[slot] = strength, others[rank]
    for place in range(kept):
        counts[place] = np.uint32(ranked[place] >> _HALF).view(np.float32)
