"""Sequences, handed to the trainer a chunk at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from graphrec.data.ragged import Ragged, ranges, running_total
from graphrec.jit import kernel

ITEMS_PER_CHUNK = 1 << 15  # some hundredths of a second, which is how soon Ctrl-C is obeyed
_NO_CONVERSIONS = np.empty(0, np.int32)
_NO_WEIGHTS = np.empty(0, np.float32)


class Chunk(NamedTuple):
    sequences: Ragged
    converted: np.ndarray = _NO_CONVERSIONS  # for each sequence, its converted item or −1
    weights: np.ndarray = _NO_WEIGHTS  # for each of the sequences' values


class Corpus(Protocol):
    """The sequences that the skip-gram trainer learns from, split into numbered chunks."""

    def __len__(self) -> int:
        """The number of chunks in an epoch."""

    def counts(self) -> np.ndarray:
        """How often each item occurs in an epoch."""

    def chunk(self, number: int, rng: np.random.Generator) -> Chunk:
        """Return the chunk with this number. It is called from several threads at once."""


@dataclass(frozen=True, eq=False)
class SequenceCorpus:
    """A corpus of sequences held in memory, which are visited in a seeded order.

    Attributes:
        shuffled: shuffle the items within each sequence, afresh at every visit.
        converted: [sequences] converted items, with −1 for a sequence that has none.
        weights: one for each entry of `sequences.values`. Only their ratios matter.
    """

    sequences: Ragged
    num_items: int
    seed: int = 0
    shuffled: bool = False
    converted: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self._rows_by_chunk)

    def counts(self) -> np.ndarray:
        return np.bincount(self.sequences.values, minlength=self.num_items)

    def chunk(self, number: int, rng: np.random.Generator) -> Chunk:
        rows = self._rows_by_chunk[number]
        lengths = self.sequences.lengths[rows]
        positions = Ragged.from_lengths(ranges(self.sequences.offsets[rows], lengths), lengths)
        if self.shuffled:
            _shuffle_each(positions.values, positions.offsets, rng)
        items = self.sequences.values[positions.values].astype(np.int32, copy=False)
        converted = _NO_CONVERSIONS if self.converted is None else self.converted[rows]
        weights = _NO_WEIGHTS if self._scaled is None else self._scaled[positions.values]
        return Chunk(Ragged(items, positions.offsets), converted, weights)

    @cached_property
    def _scaled(self) -> np.ndarray | None:
        """The weights at a mean of 1, so that an epoch is about as long as one without them."""
        if self.weights is None or not np.ptp(self.weights):
            return None
        return (self.weights / self.weights.mean(dtype=np.float64)).astype(np.float32)

    @cached_property
    def _rows_by_chunk(self) -> list[np.ndarray]:
        order = np.random.default_rng(self.seed).permutation(len(self.sequences))
        chunks = running_total(self.sequences.lengths[order])[:-1] // ITEMS_PER_CHUNK
        return np.split(order, np.flatnonzero(np.diff(chunks)) + 1)


@kernel
def _shuffle_each(items: np.ndarray, offsets: np.ndarray, rng: np.random.Generator) -> None:
    for row in range(len(offsets) - 1):
        for position in range(offsets[row] + 1, offsets[row + 1]):
            other = offsets[row] + int(rng.random() * (position - offsets[row] + 1))
            items[position], items[other] = items[other], items[position]
