"""Windowed co-occurrence counts, pruned row by row so that the full matrix never exists."""

from itertools import pairwise

import numpy as np

from graphrec.data.ragged import Ragged, grouped, running_total
from graphrec.errors import GraphrecError
from graphrec.graph.csr import CsrMatrix
from graphrec.jit import cores, in_threads, inner_kernel, kernel, scramble
from graphrec.simd import LOOKAHEAD, prefetch

_SEPARATOR = -1  # stands between sequences, so that no window spans two
_EVENTS_PER_TASK = 1 << 20
_ONE, _HALF, _GOLDEN = np.uint64(1), np.uint64(32), np.uint64(0x9E3779B97F4A7C15)


def effective_window(sequences: Ragged, window: int, k: int) -> int:
    """Check `window` and `k`, and return the window capped at the longest sequence's length."""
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
    """Return an [items, items] matrix of each item's k heaviest neighbours, heaviest first.

    Args:
        sequences: each user's item indices in time order.
        window: [2, width] weights by distance. A neighbour gains `window[0, d]` each time it comes
            d + 1 events before the item, and `window[1, d]` when it comes as far after.
        keys: [items] uint64 hashes. Equal weights are ordered by a hash of `seed` and both items'
            keys, so a row depends on nothing but its own events.
        scales: [items] factors on each neighbour's total weight.
        loops: whether an item that repeats is its own neighbour.
        edge_weights: [events] factors on each gain, taken from the neighbour's event.
        rows: an [items] mask of the rows to count. The others are left empty.
    """
    num_items = len(keys)
    stream = _join_sequences(sequences.values, sequences.offsets)
    counted = stream if rows is None else np.where(rows[stream], stream, np.int32(_SEPARATOR))
    by_item = grouped(counted, num_items)
    positions, bounds = by_item.values, by_item.offsets
    row_offsets = running_total(np.minimum(np.diff(bounds) * window.size, min(k, num_items)))
    neighbours, counts = np.empty(row_offsets[-1], np.int32), np.zeros(row_offsets[-1], np.float32)
    keys = _salted(keys, np.uint64(seed))
    if edge_weights is not None:
        edge_weights, event_weights = np.zeros(len(stream), np.float32), edge_weights
        edge_weights[stream != _SEPARATOR] = event_weights

    def count(rows: tuple[int, int]) -> None:
        events = (stream, positions, bounds)
        out = (row_offsets, neighbours, counts)
        _count_rows(*rows, *events, window, edge_weights, scales, loops, keys, *out)

    per_task = min(_EVENTS_PER_TASK, len(positions) // (2 * cores()) + 1)
    cuts = np.searchsorted(bounds, np.arange(0, len(positions), per_task))
    cuts = cuts[cuts < num_items]
    in_threads(count, pairwise([*np.unique(cuts).tolist(), num_items]))
    offsets = _compact(neighbours, counts, row_offsets)
    for each in (neighbours, counts):
        each.resize(offsets[-1], refcheck=False)  # in place, since they may fill most of the memory
    return CsrMatrix(Ragged(neighbours, offsets), counts)


@kernel
def _compact(neighbours: np.ndarray, counts: np.ndarray, row_offsets: np.ndarray) -> np.ndarray:
    """Remove each row's unused slots in place, and return the new row offsets."""
    offsets, size = np.zeros_like(row_offsets), 0
    for item in range(len(row_offsets) - 1):
        for slot in range(row_offsets[item], row_offsets[item + 1]):
            neighbours[size], counts[size] = neighbours[slot], counts[slot]
            size += counts[slot] > 0
        offsets[item + 1] = size
    return offsets


@kernel
def _join_sequences(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Concatenate the sequences, with `_SEPARATOR` before, between and after them."""
    stream = np.full(len(values) + len(offsets), _SEPARATOR, np.int32)
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            stream[position + row + 1] = values[position]
    return stream


@kernel
def _salted(keys: np.ndarray, seed: np.uint64) -> np.ndarray:
    """Mix the seed into every key, so that each seed breaks ties differently."""
    salt = scramble(seed + np.uint64(1))
    return np.array([scramble(key + salt) for key in keys], np.uint64)


@kernel
def _count_rows(
    first: int,
    stop: int,
    stream: np.ndarray,
    positions: np.ndarray,
    bounds: np.ndarray,
    window: np.ndarray,
    edge_weights: np.ndarray | None,
    scales: np.ndarray | None,
    loops: bool,
    keys: np.ndarray,
    row_offsets: np.ndarray,
    neighbours: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Write the pruned rows of the items `first` to `stop` − 1 into `neighbours` and `counts`.

    Item i occurs in `stream` at `positions[bounds[i]:bounds[i + 1]]`. Each row is summed in a hash
    table sized for that row, which stays in the CPU cache.
    """
    max_distinct = min(len(keys), np.diff(bounds[first : stop + 1]).max() * window.size)
    size = _table_size(max_distinct)
    sums = np.zeros(size)
    slot_items = np.full(size, _SEPARATOR, np.int32)
    used_slots = np.empty(max_distinct + 1, np.uint32)
    sort_keys, others = np.empty(max_distinct, np.uint64), np.empty(max_distinct, np.int32)
    for item in range(first, stop):
        occurrences = bounds[item + 1] - bounds[item]
        num_used, mask = 0, np.uint32(_table_size(min(max_distinct, occurrences * window.size)) - 1)
        for occurrence in range(bounds[item], bounds[item + 1]):
            ahead = np.int64(positions[min(occurrence + LOOKAHEAD, len(positions) - 1)])
            for shift in (-window.shape[1], 0, window.shape[1]):
                prefetch(stream, ahead + shift // 2)
            for side, direction in enumerate((-1, 1)):
                for distance in range(window.shape[1]):
                    position = np.int64(positions[occurrence]) + direction * (distance + 1)
                    other = stream[position]
                    if other == _SEPARATOR or window[side, distance] == 0:
                        break
                    slot = np.uint32(np.uint64(other) * _GOLDEN >> np.uint64(32)) & mask
                    while slot_items[slot] != _SEPARATOR and slot_items[slot] != other:
                        slot = np.uint32(slot + 1) & mask
                    used_slots[num_used] = slot
                    num_used += slot_items[slot] == _SEPARATOR
                    slot_items[slot] = other
                    event_weight = 1 if edge_weights is None else edge_weights[position]
                    sums[slot] += window[side, distance] * event_weight
                    prefetch(keys, other)
                    if scales is not None:
                        prefetch(scales, other)
        for index, slot in enumerate(used_slots[:num_used]):
            other = slot_items[slot]
            weight = (
                sums[slot] * (loops or other != item) * (1 if scales is None else scales[other])
            )
            tie_break = scramble(keys[item] * np.uint64(3) + keys[other]) >> _HALF
            # The bits of positive floats sort as the floats do.
            sort_keys[index] = np.uint64(np.float32(weight).view(np.uint32)) << _HALF | tie_break
            others[index], sums[slot], slot_items[slot] = other, 0, _SEPARATOR
        row = slice(row_offsets[item], row_offsets[item + 1])
        _keep_strongest(sort_keys[:num_used], others, neighbours[row], counts[row])


@inner_kernel
def _table_size(entries: int) -> int:
    """Return a power of two that leaves a hash table of `entries` at most half full."""
    size = 16
    while size < 2 * entries:
        size *= 2
    return size


@inner_kernel
def _keep_strongest(
    sort_keys: np.ndarray, others: np.ndarray, neighbours: np.ndarray, counts: np.ndarray
) -> None:
    """Fill one row with the `others` that have the largest keys, by insertion sort.

    A key holds a float32 weight in its high half and a tie-break in its low half. The best keys so
    far overwrite the start of `sort_keys`.
    """
    kept = 0
    for index in range(len(sort_keys)):
        sort_key = sort_keys[index]
        if kept == len(neighbours) and sort_key <= sort_keys[kept - 1]:
            continue
        kept = min(kept + 1, len(neighbours))
        slot = np.uint64(kept - 1)
        while slot > 0 and sort_keys[slot - _ONE] < sort_key:
            sort_keys[slot], neighbours[slot] = sort_keys[slot - _ONE], neighbours[slot - _ONE]
            slot -= _ONE
        sort_keys[slot], neighbours[slot] = sort_key, others[index]
    for position in range(kept):
        counts[position] = np.uint32(sort_keys[position] >> _HALF).view(np.float32)
