"""Sparse rows of scored items, at a cost that the catalogue's size does not enter."""

from dataclasses import dataclass

import numpy as np

from graphrec.data.ragged import Ragged, interleaving, ranges
from graphrec.graph.topk import top_k
from graphrec.jit import kernel
from graphrec.row_kernels import distinct


@dataclass(frozen=True, eq=False)
class CsrMatrix:
    """Lists of items with a score for each: results, weighted histories, or a graph's edges."""

    items: Ragged
    scores: np.ndarray

    @classmethod
    def one_hot(cls, items: np.ndarray, scores: np.ndarray | float = 1) -> "CsrMatrix":
        """A row for each item."""
        return cls(Ragged.from_matrix(items[:, None]), np.full(len(items), scores, np.float32))

    @classmethod
    def joined(cls, *parts: "CsrMatrix") -> "CsrMatrix":
        """Each row of the first part, followed by the same row of the others."""
        order = interleaving([part.items for part in parts])
        items = np.concatenate([part.items.values for part in parts])[order.values]
        scores = np.concatenate([part.scores for part in parts])[order.values]
        return cls(Ragged(items, order.offsets), scores)

    @classmethod
    def stacked(cls, *parts: "CsrMatrix") -> "CsrMatrix":
        """The rows of the first part, and then those of the others."""
        items = Ragged.stacked(*(part.items for part in parts))
        return cls(items, np.concatenate([part.scores for part in parts]))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "CsrMatrix":
        return cls(Ragged(arrays["values"], arrays["offsets"]), arrays["weights"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"values": self.items.values, "offsets": self.items.offsets, "weights": self.scores}

    def __len__(self) -> int:
        return len(self.items)

    def rows(self, rows: np.ndarray) -> "CsrMatrix":
        lengths = self.items.lengths[rows]
        places = ranges(self.items.offsets[rows], lengths)
        return CsrMatrix(
            Ragged.from_lengths(self.items.values[places], lengths), self.scores[places]
        )

    def placed(self, rows: np.ndarray, size: int) -> "CsrMatrix":
        """As these ascending rows of `size`, with the others empty."""
        lengths = np.zeros(size, np.int64)
        lengths[rows] = self.items.lengths
        return CsrMatrix(Ragged.from_lengths(self.items.values, lengths), self.scores)

    def where(self, keep: np.ndarray) -> "CsrMatrix":
        return CsrMatrix(self.items.where(keep), self.scores[keep])

    def best(self, k: int) -> "CsrMatrix":
        places = top_k(Ragged(self.scores, self.items.offsets), k)
        items = Ragged(self.items.values[places.values], places.offsets)
        return CsrMatrix(items, self.scores[places.values])

    def normalised(self) -> "CsrMatrix":
        """With scores that sum to 1 in each row."""
        scores = self.scores.astype(np.float32)
        _scale_rows(scores, self.items.offsets, None)
        return CsrMatrix(self.items, scores)

    def rescale(self, factors: np.ndarray) -> "CsrMatrix":
        """Multiply each row's scores by its factor, in place."""
        _scale_rows(self.scores, self.items.offsets, factors)
        return self

    def sum_duplicates(self) -> "CsrMatrix":
        """Each item once in a row, with the sum of its scores."""
        items, offsets, scores = _summed(*self._parts)
        return CsrMatrix(Ragged(items, offsets), scores)

    def matmul(self, graph: "CsrMatrix") -> "CsrMatrix":
        """The matrix product: each item passes its score on to its neighbours."""
        items, offsets, scores = _summed(*_passed_on(*self._parts, *graph._parts))
        return CsrMatrix(Ragged(items, offsets), scores)

    def at(self, candidates: Ragged) -> np.ndarray:
        """Each candidate's score in its row, or 0. A row's own items must be distinct."""
        return _looked_up(*self._parts, np.asarray(candidates.values, np.int32), candidates.offsets)

    def at_each(self, items: np.ndarray) -> np.ndarray:
        """[rows, items]: the same items' scores in every row."""
        every = np.tile(items, (len(self), 1))
        return self.at(Ragged.from_matrix(every)).reshape(every.shape)

    @property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In fixed types, so that each kernel is compiled once."""
        items, scores = np.asarray(self.items.values, np.int32), np.asarray(self.scores, np.float32)
        return items, self.items.offsets, scores


@kernel
def _scale_rows(scores: np.ndarray, offsets: np.ndarray, factors: np.ndarray | None) -> None:
    for row in range(len(offsets) - 1):
        own = scores[offsets[row] : offsets[row + 1]]
        own *= 1 / own.sum() if factors is None else factors[row]


@kernel
def _summed(
    items: np.ndarray, offsets: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept, ends, sums = np.empty_like(items), np.zeros_like(offsets), np.zeros_like(scores)
    for row in range(len(offsets) - 1):
        found, places = distinct(items[offsets[row] : offsets[row + 1]])
        ends[row + 1] = ends[row] + len(found)
        for place, item in enumerate(found):
            kept[ends[row] + place] = item
        for rank, place in enumerate(places):
            sums[ends[row] + place] += scores[offsets[row] + rank]
    return kept[: ends[-1]], ends, sums[: ends[-1]]


@kernel
def _passed_on(
    items: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    neighbours: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(len(items) + 1, np.int64)
    starts[1:] = np.cumsum(bounds[items + 1] - bounds[items])
    reached, shares = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for place, item in enumerate(items):
        origin, into, score = np.uint64(bounds[item]), np.uint64(starts[place]), scores[place]
        for edge in range(np.uint64(bounds[item + 1]) - origin):
            reached[into + edge] = neighbours[origin + edge]
            shares[into + edge] = score * weights[origin + edge]
    return reached, starts[offsets], shares


@kernel
def _looked_up(
    items: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    candidates: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    found = np.zeros(len(candidates), np.float32)
    for row in range(len(offsets) - 1):
        own = items[offsets[row] : offsets[row + 1]]
        _, places = distinct(np.concatenate((own, candidates[bounds[row] : bounds[row + 1]])))
        for rank, place in enumerate(places[len(own) :]):
            if place < len(own):
                found[bounds[row] + rank] = scores[offsets[row] + place]
    return found
