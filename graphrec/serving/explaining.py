"""The history items and edges behind a result."""

from collections.abc import Iterator

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.recall.retriever import Retriever
from graphrec.recall.scored import Scored

MAX_REASONS = 3


def explain(
    model: Retriever, edges: Scored, history: Ragged, results: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each result: the items that raise its score most, their shares, and their edges to it."""
    sources, influences = model.influences(history, results)
    links = Scored.apart(sources).through(edges).at_each(results)
    for gains, weights in zip(influences.T, links.T, strict=True):
        strongest = np.argsort(-gains, kind="stable")[: min(MAX_REASONS, (gains > 0).sum())]
        yield sources[strongest], gains[strongest] / gains[gains > 0].sum(), weights[strongest]
