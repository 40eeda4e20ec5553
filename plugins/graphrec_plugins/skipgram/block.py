"""One gradient step on a block: a few input rows, each against the same few output rows.

Sharing the outputs makes the step three small matrix products on rows that are already in the
cache. Tables are contiguous, with rows padded by zeros to a multiple of `STRIDE` floats.
"""

from typing import NamedTuple

import numpy as np

from graphrec.jit import inner_kernel
from graphrec.simd import LANES, load, prefetch, splat, store, total

MAX_INPUTS = LANES
STRIDE = 2 * LANES
_CLIP = np.float32(10)  # logits are clipped to plus or minus this
_ZERO, _ONE = np.float32(0), np.float32(1)


class Scratch(NamedTuple):
    """Buffers that `learn` reuses, since an inner kernel cannot allocate."""

    errors: np.ndarray  # [outputs, MAX_INPUTS]
    changes: np.ndarray  # [outputs, width]


@inner_kernel
def learn(
    inputs: np.ndarray,
    sink: np.ndarray,
    sources: np.ndarray,
    outputs: np.ndarray,
    targets: np.ndarray,
    labels: np.ndarray,
    rate: float,
    scratch: Scratch,
) -> float:
    """Take an SGD step on the logistic loss of all (source, target) pairs, and return its sum.

    `sources` are up to `MAX_INPUTS` rows of `inputs`. `targets` are rows of `outputs`, each with a
    label of 0 or 1. The sources' updates are added to `sink`, which is usually `inputs` itself.
    """
    errors, changes = scratch
    for target in range(0, len(targets), 2):
        _logits(inputs, sources, outputs, targets, target, errors)
    loss = _to_errors(errors, len(sources), labels[: len(targets)], np.float32(rate))

    # With two tables, both updates use the old values, even where a row comes twice.
    width = outputs.shape[1]
    for target in range(len(targets)):
        clear(changes, target)
        add_mixture(changes, target, inputs, sources, errors[target])
    for source in range(len(sources)):
        add_mixture(sink, sources[source], outputs, targets, errors[:, source])
    for target in range(len(targets)):
        for column in range(0, width, LANES):
            offset = targets[target] * width + column
            store(outputs, offset, load(outputs, offset) + load(changes, target * width + column))
    return loss


@inner_kernel
def add_mixture(
    into: np.ndarray, row: int, table: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> None:
    """into[row] += Σ weights[n] · table[rows[n]]."""
    width = table.shape[1]
    for column in range(0, width, STRIDE):
        offset = row * width + column
        low, high = load(into, offset), load(into, offset + LANES)
        for n in range(len(rows)):
            weight, origin = splat(weights[n]), rows[n] * width + column
            low += weight * load(table, origin)
            high += weight * load(table, origin + LANES)
        store(into, offset, low)
        store(into, offset + LANES, high)


@inner_kernel
def clear(table: np.ndarray, row: int) -> None:
    for column in range(0, table.shape[1], LANES):
        store(table, row * table.shape[1] + column, splat(0))


@inner_kernel
def fetch_row(table: np.ndarray, row: int) -> None:
    """Prefetch a row into the CPU's cache."""
    for column in range(0, table.shape[1], LANES):
        prefetch(table, row * table.shape[1] + column)


@inner_kernel
def _logits(
    inputs: np.ndarray,
    sources: np.ndarray,
    outputs: np.ndarray,
    targets: np.ndarray,
    target: int,
    logits: np.ndarray,
) -> None:
    """Fill rows `target` and `target + 1` of `logits` with their dot products with each source.

    Taking two targets at a time halves the loads of the sources.
    """
    width, other = inputs.shape[1], min(target + 1, len(targets) - 1)
    first, second = targets[target] * width, targets[other] * width
    for source in range(len(sources)):
        with_first = with_second = splat(0)
        for column in range(0, width, STRIDE):
            origin = sources[source] * width + column
            low, high = load(inputs, origin), load(inputs, origin + LANES)
            with_first += low * load(outputs, first + column)
            with_second += low * load(outputs, second + column)
            with_first += high * load(outputs, first + column + LANES)
            with_second += high * load(outputs, second + column + LANES)
        logits[target, source], logits[other, source] = total(with_first), total(with_second)


@inner_kernel
def _to_errors(logits: np.ndarray, sources: int, labels: np.ndarray, rate: np.float32) -> float:
    """Turn each logit into rate · (label − σ(logit)), and return the loss."""
    loss, odds = 0.0, 1.0
    for target in range(len(labels)):
        sign = np.float32(2) * labels[target] - _ONE
        for source in range(MAX_INPUTS):
            surprise = _ONE + _exp(-min(max(sign * logits[target, source], -_CLIP), _CLIP))
            logits[target, source] = rate * sign * (_ONE - _ONE / surprise)
            odds *= float(surprise if source < sources else _ONE)
        if odds > 1e200:  # a logarithm for each pair would cost as much as the step
            loss, odds = loss + np.log(odds), 1.0
    return loss + np.log(odds)


@inner_kernel
def _exp(x: np.float32) -> np.float32:
    """Approximate exp(x) in arithmetic that vectorises, to within 0.01% where it matters to σ."""
    x *= np.float32(1 / 128)
    power = _ONE + x * (_ONE + x * np.float32(0.5))
    for _ in range(7):
        power *= power
    return power
