"""The items whose vectors have the largest inner product with a query."""

import logging
from math import ceil, sqrt
from typing import Any

import numpy as np
import torch

from graphrec.config import IndexSettings
from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.graph.topk import top_k
from graphrec.recall.arrays import Arrays
from graphrec.recall.filters import ItemFilter
from graphrec.row_kernels import pair_dots

logger = logging.getLogger("graphrec")

# Rules of thumb: a scan loses nothing, and HNSW grows slow to build.
MOST_FOR_EXACT, MOST_FOR_HNSW = 50_000, 200_000
MEASURED_AT = (10, 100)
_SCORES_PER_BLOCK = 1 << 22
_HNSW_LINKS, _LSH_BITS_PER_DIMENSION, _IVF_SAMPLES_PER_LIST = 32, 4, 40


class ExactIndex:
    """Exact search over [items, dim] vectors. It scans in blocks, so memory is bounded."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors = vectors

    def search(self, queries: np.ndarray, k: int, eligible: ItemFilter) -> CsrMatrix:
        """Return the k best eligible items for each of the [B, dim] queries, best first."""
        items, seen, seen_by = None, eligible.seen.values, eligible.seen.owners()
        if eligible.allowed is not None:
            items, is_allowed = np.flatnonzero(eligible.allowed), eligible.allowed[seen]
            seen, seen_by = items.searchsorted(seen[is_allowed]), seen_by[is_allowed]
        size, found = len(self.vectors if items is None else items), []
        width = _SCORES_PER_BLOCK // max(len(queries), 1)
        for first in range(0, max(size, 1), width):
            block = slice(first, first + width)
            vectors = self.vectors[block if items is None else items[block]]
            scores = (torch.from_numpy(queries) @ torch.from_numpy(vectors).T).numpy()
            inside = (first <= seen) & (seen < first + width)
            scores[seen_by[inside], seen[inside] - first] = -np.inf
            top = top_k(Ragged.from_matrix(scores), k)
            columns = first + top.values % max(len(vectors), 1)
            best = (columns if items is None else items[columns]).astype(np.int32)
            found.append(CsrMatrix(Ragged(best, top.offsets), scores.ravel()[top.values]))
        return found[0] if len(found) == 1 else CsrMatrix.joined(*found).best(k)

    def arrays(self) -> Arrays:
        """Return what `open_index` needs, besides the vectors, to restore this index."""
        return {}

    def as_faiss(self) -> Any:
        """Return a faiss index for use outside graphrec, set to search as widely as this one."""
        import faiss

        index = faiss.IndexFlatIP(self.vectors.shape[1])
        index.add(self.vectors)
        return index


class FaissIndex(ExactIndex):
    """Approximate search with faiss. A higher `effort` gives more recall and takes longer.

    `effort` adds to HNSW's `efSearch`, is IVF's `nprobe`, and multiplies LSH's candidates. Exact
    search takes over under a narrow filter, and for rows that end up with fewer than k results.
    """

    def __init__(self, vectors: np.ndarray, index: Any, effort: int) -> None:
        super().__init__(vectors)
        self.index, self.effort = index, effort

    def search(self, queries: np.ndarray, k: int, eligible: ItemFilter) -> CsrMatrix:
        size = len(self.vectors)
        allowed = size if eligible.allowed is None else np.count_nonzero(eligible.allowed)
        # A filter thins out what a search of a given effort finds.
        thinning = size / max(allowed, 1)
        depth = ceil((k + eligible.seen.lengths.max(initial=0)) * thinning)
        if depth * thinning > size / 4 or allowed < min(size / 2, MOST_FOR_EXACT):
            return super().search(queries, k, eligible)
        found = eligible.best(self._nearest(queries, depth, ceil(self.effort * thinning)), k)
        is_short = found.items.lengths < k
        if not len(short := np.flatnonzero(is_short)):
            return found
        scanned = super().search(queries[short], k, eligible.rows(short))
        scanned = scanned.scatter_rows(short, len(found))
        return CsrMatrix.joined(found.where(~is_short[found.items.owners()]), scanned)

    def arrays(self) -> Arrays:
        import faiss

        return {"faiss": faiss.serialize_index(self.index), "effort": np.array([self.effort])}

    def as_faiss(self) -> Any:
        import faiss

        if isinstance(self.index, faiss.IndexHNSW):
            self.index.hnsw.efSearch = max(MEASURED_AT) + self.effort
        elif isinstance(self.index, faiss.IndexIVF):
            self.index.nprobe = self.effort
        else:  # hashes alone give no scores
            return super().as_faiss()
        return self.index

    def _nearest(self, queries: np.ndarray, depth: int, effort: int) -> CsrMatrix:
        """Return unfiltered candidates, `depth` a query or more for LSH, with exact scores."""
        import faiss

        if isinstance(self.index, faiss.IndexHNSW):
            search_params = faiss.SearchParametersHNSW(efSearch=depth + effort)
            _, items = self.index.search(queries, depth, params=search_params)
        elif isinstance(self.index, faiss.IndexIVF):
            search_params = faiss.SearchParametersIVF(nprobe=effort)
            _, items = self.index.search(queries, depth, params=search_params)
        else:
            _, items = self.index.search(queries, min(depth * effort, len(self.vectors)))
        found = Ragged.from_matrix(items).where(items.ravel() >= 0)  # faiss pads with −1
        owners = found.owners().astype(np.int64)
        scores = pair_dots(queries, owners, self.vectors, found.values)
        return CsrMatrix(Ragged(found.values.astype(np.int32), found.offsets), scores)


def build_index(
    vectors: np.ndarray, settings: IndexSettings, queries: np.ndarray, eligible: ItemFilter
) -> ExactIndex:
    """An index that searches just widely enough to reach the wanted recall on these queries."""
    kind, exact = settings.kind, ExactIndex(vectors)
    if kind == "auto":
        size = len(vectors)
        kind = "exact" if size <= MOST_FOR_EXACT else "hnsw" if size <= MOST_FOR_HNSW else "ivf"
    if kind == "exact":
        return exact
    truth = exact.search(queries, max(MEASURED_AT), eligible)
    index = FaissIndex(vectors, _build_faiss(kind, vectors), effort=1)
    while True:
        recalls = [_recalls(index.search(queries, k, eligible), truth.best(k)) for k in MEASURED_AT]
        lower_bound = min(each.mean() - 2 * each.std() / sqrt(len(each)) for each in recalls)
        if lower_bound >= settings.recall or index.effort > len(vectors):
            break
        index.effort = ceil(index.effort * 1.4)
    figures = (f"{each.mean():.3f} at {k}" for k, each in zip(MEASURED_AT, recalls, strict=True))
    logger.info(
        f"{kind} index of {len(vectors):,} items: recall {' and '.join(figures)} "
        f"against exact search, on {len(queries):,} queries"
    )
    return index


def open_index(vectors: np.ndarray, arrays: Arrays) -> ExactIndex:
    """Restore an index from its vectors and the result of its `arrays()`."""
    if not arrays:
        return ExactIndex(vectors)
    import faiss

    packed = arrays["faiss"]
    reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(packed), len(packed))
    index = faiss.read_index(reader, faiss.IO_FLAG_MMAP_IFC)
    index.referenced_objects = [packed]  # it reads them in place
    return FaissIndex(vectors, index, arrays["effort"].item())


def _build_faiss(kind: str, vectors: np.ndarray) -> Any:
    import faiss

    size, dim = vectors.shape
    if kind == "hnsw":
        index = faiss.IndexHNSWFlat(dim, _HNSW_LINKS, faiss.METRIC_INNER_PRODUCT)
    elif kind == "ivf":
        lists = max(1, min(round(4 * sqrt(size)), size // _IVF_SAMPLES_PER_LIST))
        index = faiss.index_factory(dim, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.cp.max_points_per_centroid = _IVF_SAMPLES_PER_LIST
        index.cp.min_points_per_centroid = 1
    else:
        index = faiss.IndexLSH(dim, _LSH_BITS_PER_DIMENSION * dim)
    index.train(vectors)
    index.add(vectors)
    return index


def _recalls(found: CsrMatrix, truth: CsrMatrix) -> np.ndarray:
    """Return each row's recall. A hit is any item that scores as high as the truth's last."""
    owners, wanted = found.items.owners(), truth.items.lengths
    thresholds = truth.scores[truth.items.offsets[1:][owners] - 1] - 1e-6
    hits = np.bincount(owners, found.scores >= thresholds, minlength=len(truth))
    return np.divide(hits, wanted, out=np.ones(len(truth)), where=wanted > 0)
