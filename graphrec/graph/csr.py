"""A sparse matrix in CSR form, whose operations cost the same whatever the catalogue's size."""

from dataclasses import dataclass

import numpy as np

from graphrec.data.ragged import Ragged, interleaving, ranges
from graphrec.graph.topk import top_k
from graphrec.jit import kernel
from graphrec.row_kernels import distinct


@dataclass(frozen=True, eq=False)
class CsrMatrix:
    """Rows of items with a score for each: results, weighted histories, or a graph's edges.

    Unlike scipy's, it has no fixed number of columns, and a row keeps its order and its duplicates.

    Attributes:
        items: each row's item indices, which are the columns.
        scores: [entries] values, aligned with `items.values`.

    Example:
        >>> items = Ragged.from_lists([[1, 2], [0], []])
        >>> edges = CsrMatrix(items, np.array([0.2, 0.8, 1.0], np.float32))
        >>> edges.best(1).items[0].tolist()
        [2]
    """

    items: Ragged
    scores: np.ndarray

    @classmethod
    def one_hot(cls, items: np.ndarray, scores: np.ndarray | float = 1) -> "CsrMatrix":
        """Return a matrix whose row i holds only `items[i]`, with its score."""
        return cls(Ragged.from_matrix(items[:, None]), np.full(len(items), scores, np.float32))

    @classmethod
    def joined(cls, *parts: "CsrMatrix") -> "CsrMatrix":
        """Concatenate side by side: row i holds row i of every part, in order."""
        order = interleaving([part.items for part in parts])
        items = np.concatenate([part.items.values for part in parts])[order.values]
        scores = np.concatenate([part.scores for part in parts])[order.values]
        return cls(Ragged(items, order.offsets), scores)

    @classmethod
    def stacked(cls, *parts: "CsrMatrix") -> "CsrMatrix":
        """Concatenate vertically: the rows of the first part, then those of the others."""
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
        positions = ranges(self.items.offsets[rows], lengths)
        items = Ragged.from_lengths(self.items.values[positions], lengths)
        return CsrMatrix(items, self.scores[positions])

    def scatter_rows(self, rows: np.ndarray, size: int) -> "CsrMatrix":
        """Return a matrix of `size` rows, with these at the ascending `rows` and the rest empty."""
        lengths = np.zeros(size, np.int64)
        lengths[rows] = self.items.lengths
        return CsrMatrix(Ragged.from_lengths(self.items.values, lengths), self.scores)

    def where(self, keep: np.ndarray) -> "CsrMatrix":
        """Keep the entries that the [entries] mask marks. The number of rows stays the same."""
        return CsrMatrix(self.items.where(keep), self.scores[keep])

    def best(self, k: int) -> "CsrMatrix":
        """Keep each row's k highest scores, best first. Entries that score −inf are dropped."""
        positions = top_k(Ragged(self.scores, self.items.offsets), k)
        items = Ragged(self.items.values[positions.values], positions.offsets)
        return CsrMatrix(items, self.scores[positions.values])

    def normalised(self) -> "CsrMatrix":
        """Return a copy whose scores sum to 1 in each row."""
        scores = self.scores.astype(np.float32)
        _scale_rows(scores, self.items.offsets, None)
        return CsrMatrix(self.items, scores)

    def rescale(self, factors: np.ndarray) -> "CsrMatrix":
        """Multiply each row's scores by its factor, in place."""
        _scale_rows(self.scores, self.items.offsets, factors)
        return self

    def sum_duplicates(self) -> "CsrMatrix":
        """Merge the repeats of an item within a row into one entry, with their summed score."""
        items, offsets, scores = _sum_duplicates(*self._parts)
        return CsrMatrix(Ragged(items, offsets), scores)

    def matmul(self, graph: "CsrMatrix") -> "CsrMatrix":
        """The matrix product: each item passes its score on to its neighbours."""
        items, offsets, scores = _sum_duplicates(*_product_terms(*self._parts, *graph._parts))
        return CsrMatrix(Ragged(items, offsets), scores)

    def at(self, candidates: Ragged) -> np.ndarray:
        """Return the score in row i of each item of `candidates[i]`, or 0 if the row lacks it.

        The result is aligned with `candidates.values`. No row of this matrix may repeat an item.
        """
        return _look_up(*self._parts, np.asarray(candidates.values, np.int32), candidates.offsets)

    def at_each(self, items: np.ndarray) -> np.ndarray:
        """Return the dense [rows, len(items)] scores of the same items in every row."""
        every = np.tile(items, (len(self), 1))
        return self.at(Ragged.from_matrix(every)).reshape(every.shape)

    @property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The items, offsets and scores in fixed dtypes, so that each kernel is compiled once."""
        items, scores = np.asarray(self.items.values, np.int32), np.asarray(self.scores, np.float32)
        return items, self.items.offsets, scores


@kernel
def _scale_rows(scores: np.ndarray, offsets: np.ndarray, factors: np.ndarray | None) -> None:
    """Multiply each row by its factor in place; with no factors, make each row sum to 1."""
    for row in range(len(offsets) - 1):
        row_scores = scores[offsets[row] : offsets[row + 1]]
        row_scores *= 1 / row_scores.sum() if factors is None else factors[row]


@kernel
def _sum_duplicates(
    items: np.ndarray, offsets: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept, ends, sums = np.empty_like(items), np.zeros_like(offsets), np.zeros_like(scores)
    for row in range(len(offsets) - 1):
        unique, inverse = distinct(items[offsets[row] : offsets[row + 1]])
        ends[row + 1] = ends[row] + len(unique)
        for index, item in enumerate(unique):
            kept[ends[row] + index] = item
        for position, index in enumerate(inverse):
            sums[ends[row] + index] += scores[offsets[row] + position]
    return kept[: ends[-1]], ends, sums[: ends[-1]]


@kernel
def _product_terms(
    items: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    neighbours: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the terms of a product of CSR matrices as (items, offsets, scores), unsummed."""
    starts = np.zeros(len(items) + 1, np.int64)
    starts[1:] = np.cumsum(bounds[items + 1] - bounds[items])
    reached, products = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for position, item in enumerate(items):
        origin, into, score = np.uint64(bounds[item]), np.uint64(starts[position]), scores[position]
        for edge in range(np.uint64(bounds[item + 1]) - origin):
            reached[into + edge] = neighbours[origin + edge]
            products[into + edge] = score * weights[origin + edge]
    return reached, starts[offsets], products


@kernel
def _look_up(
    items: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
    candidates: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """The loop of `CsrMatrix.at`. Row i has `candidates[bounds[i]:bounds[i + 1]]`."""
    found = np.zeros(len(candidates), np.float32)
    for row in range(len(offsets) - 1):
        stored = items[offsets[row] : offsets[row + 1]]
        _, inverse = distinct(np.concatenate((stored, candidates[bounds[row] : bounds[row + 1]])))
        for position, index in enumerate(inverse[len(stored) :]):
            if index < len(stored):
                found[bounds[row] + position] = scores[offsets[row] + index]
    return found
