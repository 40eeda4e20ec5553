import numpy as np
import pytest
import scipy.sparse

from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.recall.filters import ItemFilter


def random_rows(rows, seed, columns=30):
    matrix = scipy.sparse.random_array((rows, columns), density=0.1, rng=seed).tocsr()
    return CsrMatrix(
        Ragged(matrix.indices, matrix.indptr.astype(int)), matrix.data
    ), matrix.toarray()


def dense(scored):
    return scored.at_each(np.arange(30))


@pytest.mark.parametrize("seed", range(5))
def test_products_and_sums_match_dense_matrices(seed):
    (a, dense_a), (b, dense_b) = random_rows(9, seed), random_rows(9, seed + 10)
    graph, dense_graph = random_rows(30, seed + 20)
    np.testing.assert_allclose(dense(a.matmul(graph)), dense_a @ dense_graph, rtol=1e-5)
    np.testing.assert_allclose(
        dense(CsrMatrix.joined(a, b).sum_duplicates()), dense_a + dense_b, rtol=1e-5
    )
    np.testing.assert_allclose(dense(CsrMatrix.stacked(a, b)), np.r_[dense_a, dense_b], rtol=1e-5)


def test_only_the_seen_item_goes_among_those_with_the_same_low_bits():
    items = np.array([5, 5 + 2**13, 5 + 2**14, 6], np.int32)
    found = CsrMatrix(Ragged.from_matrix(np.tile(items, (2, 1))), np.arange(8.0)[::-1])
    best = ItemFilter.after(Ragged.from_lists([[5 + 2**13], []]), False).best(found, 3).items
    assert (best[0].tolist(), best[1].tolist()) == ([5, 5 + 2**14, 6], items[:3].tolist())
