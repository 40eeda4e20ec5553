"""What a comparison returns."""

from dataclasses import dataclass

from graphrec.evaluation.intervals import Gain


@dataclass(frozen=True)
class Cell:
    """One model with one embedding, or with "" if it takes none. Figures are means over seeds.

    `metrics` are on test events. `by_seed`, `spread`, `gain` and `validation` are in `metric`:
    AUC for a ranker, and NDCG@10 for a retriever.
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
    split: str
    events: dict[str, int]
    real_negatives: bool
    seen_items_masked: bool
    popularity: dict[str, float]
    cells: list[Cell]
