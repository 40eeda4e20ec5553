"""The result types that a `Recommender` returns."""

from typing import NamedTuple

from graphrec.graph.csr import CsrMatrix
from graphrec.persistence.artifact import Artifact
from graphrec.serving.requests import UnknownIds


class Reason(NamedTuple):
    """A history item behind a result.

    `share` is its part of all that the history adds to the result's score. `edge` is the weight of
    the graph's edge from it to the result, if there is one.
    """

    item: str
    share: float
    edge: float | None
    title: str | None = None


class _Pair(NamedTuple):
    item: str
    score: float


class Recommendation(_Pair):
    """One recommended item, which unpacks as (item, score).

    Attributes:
        title: the item's title, if the model has one.
        popular: whether it comes from the popularity fallback, and not from the history.
        because: the history items behind it, if an explanation was asked for.
    """

    title: str | None = None
    popular: bool = False
    because: tuple[Reason, ...] = ()


class Answer(NamedTuple):
    """One request's results, best first, and the ids in it that the model lacks."""

    results: list[Recommendation]
    unknown: UnknownIds


def recommendations(found: CsrMatrix, artifact: Artifact) -> list[Recommendation]:
    """Turn all entries of the matrix, row by row, into results with raw ids and titles."""
    items = found.items.values
    ids = artifact.log.items.decode(items).to_pylist()
    results = list(map(Recommendation, ids, found.scores.tolist()))
    if artifact.titles is not None:
        for result, title in zip(results, artifact.titles_at(items), strict=True):
            result.title = title
    return results
