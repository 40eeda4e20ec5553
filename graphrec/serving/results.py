"""What a recommender hands back."""

from typing import NamedTuple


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


Unknown = dict[str, list[str]]  # ids that the model lacks, by the field that they were in


class Answer(NamedTuple):
    results: list[Recommendation]
    unknown: Unknown
