"""What a comparison returns."""

from dataclasses import dataclass

from graphrec.evaluation.intervals import Gain


@dataclass(frozen=True)
class Cell:
    """The results of one model with one embedding. Figures are means over seeds.

    Attributes:
        embedding: the embedding's name, or "" if the model takes none.
        metrics: every metric on the test events.
        metric: the name of the main metric, which is AUC for a ranker and NDCG@10 for a retriever.
        by_seed: the main metric on test, for each seed.
        spread: the standard deviation of `by_seed`, or None with one seed.
        gain: the main metric's gain over the same model with `plain`, if that was also run.
        validation: the main metric on the validation events.
    """

    model: str
    embedding: str
    metrics: dict[str, float]
    metric: str
    by_seed: list[float]
    spread: float | None
    gain: Gain | None
    validation: float
    epochs: float
    seconds: float


@dataclass(frozen=True)
class Comparison:
    """The results of `compare`.

    Attributes:
        split: the kind of split.
        events: the number of rows in each part of the split, and of cold rows in test.
        real_negatives: whether negatives came from the log, and were not drawn.
        seen_items_masked: whether a user's earlier items were left out of the rankings.
        popularity: the test metrics of the popularity baseline.
        cells: the results of each pair of model and embedding.
    """

    split: str
    events: dict[str, int]
    real_negatives: bool
    seen_items_masked: bool
    popularity: dict[str, float]
    cells: list[Cell]
