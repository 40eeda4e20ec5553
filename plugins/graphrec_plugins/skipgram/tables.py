"""The subsampling rates, noise distribution and Huffman tree, computed from item counts."""

import numpy as np

from graphrec.jit import kernel

NO_PARENT = -1


def keep_rates(counts: np.ndarray, threshold: float) -> np.ndarray:
    """Return [items] chances of being kept, sqrt(threshold / frequency), which may exceed 1.

    A threshold of 0 keeps everything.
    """
    if not threshold:
        return np.ones(len(counts), np.float32)
    return np.sqrt(threshold * counts.sum() / np.maximum(counts, 1)).astype(np.float32)


def noise_weights(counts: np.ndarray, exponent: float) -> np.ndarray:
    """Return [items] weights in proportion to count ** exponent, and 0 for a count of 0."""
    return np.power(counts / counts.max(), exponent, out=np.zeros(len(counts)), where=counts > 0)


@kernel
def alias_table(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Build the [items] `chances` and `aliases` of Walker's method, to sample by `weights`.

    To draw, pick a slot uniformly, and keep it with `chances[slot]` or else take `aliases[slot]`.
    """
    chances = weights * (len(weights) / weights.sum())
    aliases = np.arange(len(weights), dtype=np.int32)
    short, full = list(np.flatnonzero(chances < 1)), list(np.flatnonzero(chances >= 1))
    while short and full:
        slot, donor = short.pop(), full[-1]
        aliases[slot] = donor
        chances[donor] -= 1 - chances[slot]
        if chances[donor] < 1:
            short.append(full.pop())
    return chances.astype(np.float32), aliases


def huffman_tree(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's parent, and whether it is the second child, both [2 * items - 1].

    The items are the first nodes, and the root is the last.
    """
    return _merge_lightest(np.maximum(counts, 1), np.argsort(counts, kind="stable"))


@kernel
def _merge_lightest(counts: np.ndarray, ascending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    leaves = len(counts)
    weights = np.concatenate((counts, np.zeros(leaves - 1, counts.dtype)))
    parents, turns = np.full(len(weights), NO_PARENT, np.int32), np.zeros(len(weights), np.int8)
    leaf, branch = 0, leaves  # two queues, each in ascending order of weight
    for node in range(leaves, len(weights)):
        for turn in range(2):
            if leaf < leaves and (branch == node or weights[ascending[leaf]] <= weights[branch]):
                child, leaf = ascending[leaf], leaf + 1
            else:
                child, branch = branch, branch + 1
            parents[child], turns[child] = node, turn
            weights[node] += weights[child]
    return parents, turns
