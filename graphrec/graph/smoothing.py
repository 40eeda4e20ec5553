"""The graph behind the `res` embedding: co-occurrence counts, smoothed by a spectral embedding.

An item's neighbours are the items that lie near those that it co-occurred with. Raw counts give a
rare item a few neighbours by chance. A low-rank view of the whole graph places it among many, and
holds little trace of any one event that a model could mistake for a pattern.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from graphrec.data.interactions import Interactions
from graphrec.data.ragged import Ragged, blocks, item_sequences
from graphrec.data.vocabulary import Vocabulary
from graphrec.graph.cooccurrence import effective_window, strongest_neighbours
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.interest_graph import InterestGraph
from graphrec.graph.spectral import spectral_positions, unit
from graphrec.graph.topk import top_k
from graphrec.jit import in_threads
from graphrec.row_kernels import pair_dots

RANK = 64
_PER_HOP = 32  # neighbours in a row of Z, and at most in a row of N
_SELF_WEIGHT = 0.3
_ATTRIBUTE_WEIGHT = 0.7
_ROWS_PER_BLOCK, MAX_ITEMS_TO_SCAN = 512, 50_000


def smooth_graph(
    events: Interactions | Iterable[Any],
    num_items: int | None = None,
    window: int = 20,
    k: int = 48,
    *,
    seed: int = 0,
    padding_idx: int | None = None,
    half_life: float | None = None,
) -> InterestGraph:
    """Build a smoothed interest graph: the k largest entries in each row of (Z + 0.3·I)·N.

    Z is a wide interest graph with rows that sum to 1. N links each item to those nearest in a
    spectral embedding of that graph, and of the items' attributes if the log has any.

    Args:
        events: a log, or each user's item indices in time order.
        num_items: for sequences, the catalogue's size; by default, the largest index plus one.
        window: how many events on each side count in Z. One at distance d counts 1 / √d.
        k: the most neighbours that an item keeps.
        seed: for breaking ties, and for the randomised SVD.
        padding_idx: for sequences, an index that is removed before counting.
        half_life: for a log, the age in days at which an event counts half as much.

    Returns:
        An `InterestGraph` whose rows sum to 1, or are empty.

    Example:
        >>> graph = smooth_graph([[0, 1, 2], [1, 2, 3]])
        >>> embedding = graphrec.ResEmbedding(graph, dim=16, central="weighted")
    """
    if not isinstance(log := events, Interactions):
        sequences, num_items = item_sequences(log, num_items, padding_idx)
        log = Interactions.of_indices(sequences, Vocabulary.counting(num_items))
    size, reach = len(log.items), effective_window(log.sequences, window, k)
    decay = np.tile(np.arange(1.0, reach + 1) ** -0.5, (2, 1))
    keys, weights = log.items.hashes(), log.edge_weights(half_life)
    counts = strongest_neighbours(log.sequences, decay, _PER_HOP, keys, seed, edge_weights=weights)
    nearest, counts = _nearest(*_spectral_embedding(counts, log, seed), counts), counts.normalised()
    nearest = nearest.where(nearest.scores > 1e-3)  # a zero vector is near nothing
    nearest = CsrMatrix(nearest.items, np.ones_like(nearest.scores)).normalised()

    def row(items: np.ndarray) -> CsrMatrix:
        first_hop = CsrMatrix.joined(counts.rows(items), CsrMatrix.one_hot(items, _SELF_WEIGHT))
        return first_hop.matmul(nearest).best(k).normalised()

    return InterestGraph(_in_blocks(row, size), size)


def _spectral_embedding(counts: CsrMatrix, log: Interactions, seed: int) -> tuple[np.ndarray, bool]:
    """Return [items, dim] unit vectors, and whether item attributes contributed to them.

    They come from an SVD of the symmetrised, degree-normalised counts, concatenated with an SVD of
    the IDF-weighted attributes if the log has any.
    """
    matrix = InterestGraph(counts, len(counts)).to_scipy()
    matrix += matrix.T
    scale = (matrix.sum(1).clip(1e-9) ** -0.5).astype(np.float32)
    matrix.data *= scale[matrix.indices]
    matrix.data *= scale.repeat(np.diff(matrix.indptr))
    positions = unit(spectral_positions(matrix, RANK, 2, seed, symmetric=True))
    if not log.fitted or log.fitted.item_tokens is None:
        return positions, False
    tokens = log.fitted.item_tokens[: len(counts)]
    idf = np.log(len(counts) / np.bincount(tokens.indices, minlength=tokens.shape[1]).clip(1))
    tokens = tokens @ sparse.diags_array(idf)
    tokens = sparse.diags_array(tokens.power(2).sum(1).clip(1e-9) ** -0.5) @ tokens
    attributes = unit(spectral_positions(tokens, 2 * RANK, 1, seed))
    return unit(np.hstack([positions, _ATTRIBUTE_WEIGHT * attributes])), True


def _nearest(positions: np.ndarray, has_attributes: bool, counts: CsrMatrix) -> CsrMatrix:
    """Return each item's nearest items by cosine, among those within two edges and itself.

    Attributes also relate items that no edge links, so with them a small catalogue is searched in
    full.
    """
    count = min(_PER_HOP, max(4, len(positions) // 50))  # a small catalogue has small domains
    strongest = counts.best(_PER_HOP // 2)

    def within_two_hops(items: np.ndarray) -> CsrMatrix:
        near = CsrMatrix.joined(CsrMatrix.one_hot(items), counts.rows(items))
        second_hop = strongest.rows(items).matmul(strongest)
        found = CsrMatrix.joined(near, second_hop).sum_duplicates().items
        cosines = pair_dots(positions, items[found.owners()], positions, found.values.astype(int))
        return CsrMatrix(found, cosines).best(count)

    def full_scan(items: np.ndarray) -> CsrMatrix:
        cosines, columns = positions[items] @ positions.T, len(positions)
        best = top_k(Ragged.from_matrix(cosines), count)
        found = Ragged((best.values % columns).astype(np.int32), best.offsets)
        return CsrMatrix(found, cosines.ravel()[best.values])

    if has_attributes and len(positions) <= MAX_ITEMS_TO_SCAN:
        return _in_blocks(full_scan, len(positions), threads=1)  # BLAS has its own threads
    return _in_blocks(within_two_hops, len(positions))


def _in_blocks(
    work: Callable[[np.ndarray], CsrMatrix], size: int, threads: int | None = None
) -> CsrMatrix:
    """Call `work` on blocks of the row indices below `size`, in threads, and stack the results."""
    return CsrMatrix.stacked(*in_threads(work, blocks(size, _ROWS_PER_BLOCK), threads))
