"""Explaining a recommendation by the history items that raise its score."""

from collections.abc import Iterator

import numpy as np

from graphrec.data.query import Query
from graphrec.graph.csr import CsrMatrix
from graphrec.persistence.artifact import Artifact
from graphrec.recall.retriever import Retriever
from graphrec.serving.results import Reason

MAX_REASONS = 3


def reasons_for(
    retriever: Retriever, edges: CsrMatrix, one: Query, results: np.ndarray, artifact: Artifact
) -> Iterator[tuple[Reason, ...]]:
    """Yield, for each result, up to `MAX_REASONS` history items that raise its score most.

    `one` is a query with a single request, and `results` holds [K] item indices. `edges` gives the
    weight of the graph's edge from each history item to the result.
    """
    sources, influences = retriever.influences(one, results)
    links = CsrMatrix.one_hot(sources).matmul(edges).at_each(results)
    for gains, weights in zip(influences.T, links.T, strict=True):
        strongest = np.argsort(-gains, kind="stable")[: min(MAX_REASONS, (gains > 0).sum())]
        items, shares = sources[strongest], gains[strongest] / gains[gains > 0].sum()
        ids = artifact.log.items.decode(items).to_pylist()
        own = [weight or None for weight in weights[strongest].tolist()]
        yield tuple(map(Reason, ids, shares.tolist(), own, artifact.titles_at(items)))
