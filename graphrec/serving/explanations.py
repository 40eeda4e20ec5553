"""The history items and edges behind a result."""

from collections.abc import Iterator

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix
from graphrec.serving.opened import Opened
from graphrec.serving.results import Reason

MAX_REASONS = 3


def reasons_for(
    model: Opened, history: Ragged, results: np.ndarray
) -> Iterator[tuple[Reason, ...]]:
    """For each result, the items that raise its score most."""
    sources, influences = model.retriever.influences(history, results)
    links = CsrMatrix.one_hot(sources).matmul(model.edges).at_each(results)
    for gains, weights in zip(influences.T, links.T, strict=True):
        strongest = np.argsort(-gains, kind="stable")[: min(MAX_REASONS, (gains > 0).sum())]
        items, shares = sources[strongest], gains[strongest] / gains[gains > 0].sum()
        ids, edges = model.items.decode(items).to_pylist(), weights[strongest].tolist()
        yield tuple(
            map(Reason, ids, shares.tolist(), [e or None for e in edges], model.titles(items))
        )
