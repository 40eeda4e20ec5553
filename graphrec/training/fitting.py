"""Every kind of model is fitted through one interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from graphrec.config import Config
from graphrec.data.interactions import Interactions
from graphrec.data.splits import HeldOut
from graphrec.errors import GraphrecError
from graphrec.evaluation.retrieval import validation_ndcg
from graphrec.limits import require_memory
from graphrec.models.recipes import RetrieverRecipe, TrainingData
from graphrec.models.resolve import embedding_recipe, model_recipe, title_of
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


@dataclass(frozen=True)
class RunState:
    """How a fit is run, which changes nothing that is learned.

    Attributes:
        checkpoints: a folder in which training keeps its progress.
        is_distributed: share each step with the other processes of torch.distributed's group.
    """

    checkpoints: Path | None = None
    is_distributed: bool = False


ALONE = RunState()  # in this process, with no checkpoints


class Fitter(Protocol):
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
    needed = len(log.rows) * _BYTES_PER_EVENT + model_recipe(config).least_bytes(log)
    if model_recipe(config).learns:
        from graphrec.nn.devices import pick_device  # the other models need no torch

        recipe, on_cpu = embedding_recipe(config), pick_device(config.device).type == "cpu"
        # A trained table has Adam's two moments beside it, and perhaps its moving average.
        copies = (
            1
            if getattr(recipe, "freeze", False) or not on_cpu
            else 3 + bool(config.training.averaging)
        )
        needed += 4 * len(log.items) * getattr(recipe, "dim", 0) * (1 + copies * recipe.tables)
    advice = "lower embedding.dim or model.neighbours, or drop rare items with --k-core"
    require_memory(needed, f"{title_of(config)} on {len(log.items):,} items", advice)


def require_unseen(log: Interactions, train: Interactions, config: Config) -> None:
    """Refuse to measure vectors on events that they were learned from."""
    if model_recipe(config).learns and embedding_recipe(config).has_seen(log, train):
        raise GraphrecError(
            f"{config.embedding.name} was learned from events that are held out here, "
            "so its figures would be too high; name the method instead, as in "
            "--embedding item2vec"
        )


def fitter_for(data: TrainingData, run: RunState = ALONE) -> Fitter:
    """The fitter that the configured model's recipe names."""
    fitter = model_recipe(data.config).fitter
    return (resolve_name(fitter) if isinstance(fitter, str) else fitter)(data, run)


class Counter:
    """The fitter of a retriever that has nothing to train."""

    def __init__(self, data: TrainingData, run: RunState) -> None:
        self.log, self.recipe = data.log, model_recipe(data.config)
        assert isinstance(self.recipe, RetrieverRecipe)
        self.counted = self.recipe.count(data)

    def fit(
        self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()
    ) -> EvaluationResult:
        if validation is None:
            return EvaluationResult(0, 0, None)
        model = self.recipe.open(self.counted, "cpu")
        return EvaluationResult(0, 0, validation_ndcg(model, self.log, validation))

    def arrays(self) -> Arrays:
        return self.counted
