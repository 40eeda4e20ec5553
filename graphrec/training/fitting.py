"""Every kind of model is fitted through one interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from graphrec.data.splits import HeldOut
from graphrec.evaluation.retrieval import NDCG, validation_ndcg
from graphrec.models.recipes import RetrieverRecipe, TrainingData
from graphrec.recall.arrays import Arrays

EPOCHS_WITHOUT_VALIDATION = 3.0


@dataclass(frozen=True)
class Check:
    """Where training stood at one of its pauses."""

    epoch: float
    loss: float
    validation: float | None


Hook = Callable[[Any, Check], None]


class Fitter(Protocol):
    metric: str

    def fit(self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()) -> Check:
        """Validation events may choose where training stops, and nothing else.

        Hooks are called with the trainer at each of its checks.
        """

    def arrays(self) -> Arrays:
        """Once it is fitted: all that the model's recipe needs to open it."""


def fitter_for(data: TrainingData) -> Fitter:
    recipe = data.config.model_recipe()
    if isinstance(recipe, RetrieverRecipe) and not recipe.takes_embedding:
        return Counter(data, recipe)

    # Only now, since torch takes seconds to import.
    from graphrec.models.encoder import EncoderRecipe
    from graphrec.models.pipeline import PipelineRecipe
    from graphrec.models.ranker import RankerRecipe
    from graphrec.training.encoders import EncoderTrainer
    from graphrec.training.pipeline import PipelineFitter
    from graphrec.training.rankers import RankerTrainer

    if isinstance(recipe, PipelineRecipe):
        return PipelineFitter(data, recipe, fitter_for)
    if isinstance(recipe, EncoderRecipe):
        return EncoderTrainer(data, recipe)
    assert isinstance(recipe, RankerRecipe)
    return RankerTrainer(data, recipe)


class Counter:
    """For a retriever that has nothing to train."""

    metric = NDCG

    def __init__(self, data: TrainingData, recipe: RetrieverRecipe) -> None:
        self.log, self.recipe, self.counted = data.log, recipe, recipe.count(data)

    def fit(self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()) -> Check:
        if validation is None:
            return Check(0, 0, None)
        model = self.recipe.open(self.counted, "cpu")
        return Check(0, 0, validation_ndcg(model, self.log, validation))

    def arrays(self) -> Arrays:
        return self.counted
