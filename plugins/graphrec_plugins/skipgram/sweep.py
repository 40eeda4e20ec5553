"""The skip-gram inner loop: one pass over a chunk of sequences, in compiled kernels."""

from typing import NamedTuple

import numpy as np

from graphrec.jit import inner_kernel, kernel
from graphrec_plugins.skipgram.block import (
    MAX_INPUTS,
    Scratch,
    add_mixture,
    clear,
    fetch_row,
    learn,
)
from graphrec_plugins.skipgram.tables import NO_PARENT

NONE = -1
_MAX_DEPTH = 92  # of a Huffman tree whose counts fit 64 bits
_DRAWS_AHEAD = 64


class Rules(NamedTuple):
    """How a position's contexts and negatives are chosen."""

    window: int
    shrink: bool  # draw each position's window from 1 to `window`, which favours near items
    negatives: int
    group_negatives: int
    cbow: bool


class SamplingTables(NamedTuple):
    """Arrays that are precomputed from the item counts and groups.

    Those of a feature that is off are empty.

    Attributes:
        keep: [items] probabilities of surviving subsampling.
        chances: [items] acceptance probabilities of the alias table that draws negatives.
        aliases: [items] fallback items of that table.
        parents: [nodes] parents in the Huffman tree, for hierarchical softmax.
        turns: [nodes] labels: 1 for a node that is its parent's second child, and else 0.
        group_spans: [items, 2] start and stop of each item's group in `group_members`.
        group_members: [items] item indices, sorted by group.
    """

    keep: np.ndarray
    chances: np.ndarray
    aliases: np.ndarray
    parents: np.ndarray
    turns: np.ndarray
    group_spans: np.ndarray
    group_members: np.ndarray


@kernel
def sweep(
    items: np.ndarray,
    offsets: np.ndarray,
    converted: np.ndarray,
    weights: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    met: np.ndarray,
    rules: Rules,
    lookups: SamplingTables,
    rates: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[float, int]:
    """Train `inputs` and `outputs` in place on the sequences that `offsets` cuts `items` into.

    The learning rate moves linearly from `rates[0]` to `rates[1]`. A pair counts for the geometric
    mean of its two `weights`, or for 1 if they are empty. Each item that has a different one beside
    it is marked in the [items] mask `met`.

    Returns the summed loss, and the number of pairs in that sum.
    """
    width, room = inputs.shape[1], 1 + max(rules.negatives + _MAX_DEPTH, rules.group_negatives)
    targets, labels = np.empty(room, np.int32), np.empty(room, np.float32)
    scratch = Scratch(np.zeros((room, MAX_INPUTS), np.float32), np.empty((room, width), np.float32))
    longest = np.diff(offsets).max()
    kept, contexts = np.empty(longest, np.int32), np.empty(longest, np.int32)
    kept_weights, shares = np.empty(longest, np.float32), np.empty(longest, np.float32)
    mean, mean_change = np.empty((1, width), np.float32), np.empty((1, width), np.float32)
    first_row, whole = np.zeros(1, np.int32), np.ones(1, np.float32)
    noise = np.empty(rules.negatives * _DRAWS_AHEAD, np.int32)
    used, loss, pairs = len(noise), 0.0, 0

    for sequence in range(len(offsets) - 1):
        span = slice(offsets[sequence], offsets[sequence + 1])
        length = _subsample(items[span], weights[span], lookups, kept, kept_weights, rng)
        _mark_met(kept[:length], met)
        for position in range(min(length, rules.window + 1)):
            fetch_row(inputs, kept[position])
        for position in range(length):
            centre = kept[position]
            rate = rates[0] + (rates[1] - rates[0]) * (offsets[sequence] + position) / len(items)
            fetch_row(inputs, kept[min(position + rules.window + 1, length - 1)])
            fetch_row(outputs, kept[min(position + 1, length - 1)])
            window = _window_around(position, length, rules, rng)

            # A pair of weight 2.3 is learned in two rounds, and with probability 0.3 in a third.
            own, rounds, offset = 1.0, 1, 0.0
            if len(weights):
                own, offset = kept_weights[position], rng.random()
                heaviest = kept_weights[window[0] : window[1]].max()
                rounds = int(np.ceil(np.sqrt(own * heaviest) - offset))
            for round_ in range(rounds):
                threshold = round_ + offset
                if len(weights):
                    floor = threshold**2 / own
                    count = _heavy_contexts(kept, kept_weights, floor, position, window, contexts)
                else:
                    count = _contexts(kept, position, window, contexts)

                blocks = min(count, 1) if rules.cbow else (count + MAX_INPUTS - 1) // MAX_INPUTS
                for block in range(blocks):
                    if used == len(noise):
                        used = _draw_noise(noise, lookups, rng)
                    negatives, used = noise[used : used + rules.negatives], used + rules.negatives
                    for upcoming in noise[used : used + rules.negatives]:
                        fetch_row(outputs, upcoming)
                    rows = targets[: _fill_targets(centre, negatives, lookups, targets, labels)]
                    if rules.cbow:
                        clear(mean, 0)
                        clear(mean_change, 0)
                        shares[:count] = 1 / count
                        add_mixture(mean, 0, inputs, contexts[:count], shares)
                        loss += learn(
                            mean, mean_change, first_row, outputs, rows, labels, rate, scratch
                        )
                        pairs += len(rows)
                        for context in contexts[:count]:
                            add_mixture(inputs, context, mean_change, first_row, whole)
                    else:
                        sources = contexts[count * block // blocks : count * (block + 1) // blocks]
                        loss += learn(inputs, inputs, sources, outputs, rows, labels, rate, scratch)
                        pairs += len(sources) * len(rows)

                if threshold >= own:
                    continue
                goal = converted[sequence] if len(converted) else NONE
                extras = _fill_extra_targets(centre, goal, rules, lookups, targets, labels, rng)
                if extras:
                    sources, rows = kept[position : position + 1], targets[:extras]
                    loss += learn(inputs, inputs, sources, outputs, rows, labels, rate, scratch)
                    pairs += extras
    return loss, pairs


@inner_kernel
def _subsample(
    items: np.ndarray,
    weights: np.ndarray,
    lookups: SamplingTables,
    kept: np.ndarray,
    kept_weights: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Copy the items that survive subsampling, and their weights, to `kept`. Returns how many."""
    length = 0
    for index, item in enumerate(items):
        kept[length] = item
        if len(weights):
            kept_weights[length] = weights[index]
        length += rng.random() < lookups.keep[item]
    return length


@inner_kernel
def _mark_met(items: np.ndarray, met: np.ndarray) -> None:
    """Set `met` for each item that is next to a different item."""
    for index in range(1, len(items)):
        left, right = items[index - 1], items[index]
        # Reading first spares the threads from fighting over the cache line.
        if left != right and not (met[left] and met[right]):
            met[left] = met[right] = True


@inner_kernel
def _window_around(
    position: int, length: int, rules: Rules, rng: np.random.Generator
) -> tuple[int, int]:
    reach = 1 + int(rng.random() * rules.window) if rules.shrink else rules.window
    return max(position - reach, 0), min(position + reach + 1, length)


@inner_kernel
def _contexts(
    items: np.ndarray, position: int, window: tuple[int, int], contexts: np.ndarray
) -> int:
    """Fill `contexts` with the window's items, except the one at `position`. Returns how many."""
    first, stop = window
    for other in range(first, stop - 1):
        contexts[other - first] = items[other + (other >= position)]
    return stop - first - 1


@inner_kernel
def _heavy_contexts(
    items: np.ndarray,
    weights: np.ndarray,
    floor: float,
    position: int,
    window: tuple[int, int],
    contexts: np.ndarray,
) -> int:
    """Like `_contexts`, but take only the items that weigh more than `floor`."""
    count = 0
    for other in range(window[0], window[1]):
        contexts[count] = items[other]
        count += weights[other] > floor and other != position
    return count


@inner_kernel
def _draw_noise(noise: np.ndarray, lookups: SamplingTables, rng: np.random.Generator) -> int:
    """Refill `noise` with negatives, and return 0, the new count of those used.

    Many are drawn at once, so that their cache misses overlap.
    """
    for index in range(len(noise)):
        point = rng.random() * len(lookups.chances)
        slot = int(point)
        alias = lookups.aliases[slot]
        noise[index] = slot if point - slot < lookups.chances[slot] else alias
    return 0


@inner_kernel
def _fill_targets(
    centre: int,
    negatives: np.ndarray,
    lookups: SamplingTables,
    targets: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Fill `targets` and `labels` with what a context should predict, and return how many.

    These are the centre and the negatives, the centre's path in the Huffman tree, or both.
    """
    count = 0
    if len(negatives):
        targets[0], labels[0], count = centre, 1, 1
        for negative in negatives:
            targets[count], labels[count] = negative, 0
            count += negative != centre
    node = centre
    while len(lookups.parents) and lookups.parents[node] != NO_PARENT:
        targets[count], labels[count] = lookups.parents[node], lookups.turns[node]
        node, count = lookups.parents[node], count + 1
    return count


@inner_kernel
def _fill_extra_targets(
    centre: int,
    converted: int,
    rules: Rules,
    lookups: SamplingTables,
    targets: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Fill `targets` and `labels` with Airbnb's extra terms, and return how many.

    The sequence's converted item is a positive, and items from the centre's group are negatives.
    """
    targets[0], labels[0] = converted, 1
    count = int(converted != NONE and converted != centre)
    for _ in range(rules.group_negatives):
        first, stop = lookups.group_spans[centre, 0], lookups.group_spans[centre, 1]
        if first < stop:
            negative = lookups.group_members[first + int(rng.random() * (stop - first))]
            targets[count], labels[count] = negative, 0
            count += negative != centre and negative != converted
    return count
