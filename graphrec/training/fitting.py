"""Every kind of model is fitted through one interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.data.splits import HeldOut
from graphrec.errors import GraphrecError
from graphrec.evaluation.retrieval import NDCG, validation_ndcg
from graphrec.limits import require_memory
from graphrec.models.recipes import RetrieverRecipe, TrainingData
from graphrec.recall.arrays import Arrays

_EPOCHS_WITHOUT_VALIDATION = 3.0
VECTORS_KNOW_THE_LOG = (
    "the vectors were learned from this log, so no event can validate the model; "
    "training.epochs sets how long it trains"
)
_BYTES_PER_EVENT = 24


@dataclass(frozen=True)
class EvaluationResult:
    """Where training stood at one of its pauses."""

    epoch: float
    loss: float
    validation: float | None


Hook = Callable[[Any, EvaluationResult], None]


class Fitter(Protocol):
    metric: str

    def fit(
        self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()
    ) -> EvaluationResult:
        """Validation events may choose where training stops, and nothing else.

        Hooks are called with the trainer at each of its checks.
        """

    def arrays(self) -> Arrays:
        """Once it is fitted: all that the model's recipe needs to open it."""


def epochs_without_validation(config: Config) -> float:
    return config.training.epochs or min(_EPOCHS_WITHOUT_VALIDATION, config.training.max_epochs)


def require_room(log: Interactions, config: Config) -> None:
    """Refuse now a model that memory cannot hold."""
    needed = len(log.rows) * _BYTES_PER_EVENT + config.model_recipe().least_bytes(log)
    if config.takes_embedding:
        from graphrec.nn.devices import pick_device  # the other models need no torch

        recipe, on_cpu = config.embedding_recipe(), pick_device(config.device).type == "cpu"
        # A trained table has Adam's two moments beside it, and perhaps its moving average.
        copies = (
            1
            if getattr(recipe, "freeze", False) or not on_cpu
            else 3 + bool(config.training.averaging)
        )
        needed += 4 * len(log.items) * getattr(recipe, "dim", 0) * (1 + copies * recipe.tables)
    advice = "lower embedding.dim or model.neighbours, or drop rare items with --k-core"
    require_memory(needed, f"{config.title} on {len(log.items):,} items", advice)


def require_unseen(log: Interactions, train: Interactions, config: Config) -> None:
    """Refuse to measure vectors on events that they were learned from."""
    if config.takes_embedding and config.embedding_recipe().has_seen(log, train):
        raise GraphrecError(
            f"{config.embedding.name} was learned from events that are held out here, "
            "so its figures would be too high; name the method instead, as in "
            "--embedding item2vec"
        )


def fitter_for(data: TrainingData) -> Fitter:
    recipe = data.config.model_recipe()
    if isinstance(recipe, RetrieverRecipe) and not recipe.takes_embedding:
        return Counter(data, recipe)

    # Only now, since torch takes seconds to import.
    from graphrec.models.encoder import EncoderRecipe
    from graphrec.models.ranker import RankerRecipe
    from graphrec.models.retrievers.pipeline import PipelineRecipe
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

    def fit(
        self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()
    ) -> EvaluationResult:
        if validation is None:
            return EvaluationResult(0, 0, None)
        model = self.recipe.open(self.counted, "cpu")
        return EvaluationResult(0, 0, validation_ndcg(model, self.log, validation))

    def arrays(self) -> Arrays:
        return self.counted
