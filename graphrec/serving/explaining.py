"""The history items and edges behind a result."""

from collections.abc import Iterator

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.recall.retriever import Retriever
from graphrec.recall.scored import Scored

MAX_REASONS = 3


def explain(
    model: Retriever, edges: Scored, history: np.ndarray, results: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each result: the items that raise its score most, their shares, and their edges to it."""
    influences = model.influences(history, results)
    sources, places = np.unique(history[len(history) - len(influences) :], return_inverse=True)
    by_source = np.zeros((len(sources), len(results)))
    np.add.at(by_source, places, influences)
    rows = Scored(Ragged.from_matrix(sources[:, None]), np.ones(len(sources))).through(edges)
    links = rows.at(Ragged.from_matrix(np.tile(results, (len(sources), 1))))
    for gains, weights in zip(by_source.T, links.reshape(by_source.shape).T, strict=True):
        strongest = np.argsort(-gains, kind="stable")[: min(MAX_REASONS, (gains > 0).sum())]
        yield sources[strongest], gains[strongest] / gains[gains > 0].sum(), weights[strongest]
