"""What a recommender hands back."""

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
    """Unpacks as (item, score). `popular` marks one that owes nothing to the history."""

    title: str | None = None
    popular: bool = False
    because: tuple[Reason, ...] = ()


class Answer(NamedTuple):
    results: list[Recommendation]
    unknown: UnknownIds


def recommendations(found: CsrMatrix, artifact: Artifact) -> list[Recommendation]:
    """All entries of the matrix, under the items' raw ids and with their titles."""
    items = found.items.values
    results = list(
        map(Recommendation, artifact.log.items.decode(items).to_pylist(), found.scores.tolist())
    )
    if artifact.titles is not None:
        for result, title in zip(results, artifact.titles_at(items), strict=True):
            result.title = title
    return results
