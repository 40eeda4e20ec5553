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
LEAKY_VECTORS_WARNING = (
    "the vectors were learned from this log, so no event can validate the model; "
    "training.epochs sets how long it trains"
)
_BYTES_PER_EVENT = 24


@dataclass(frozen=True)
class EvaluationResult:
    """The state of training at a check, which is a pause to validate and to call hooks.

    Attributes:
        epoch: the epochs trained so far, which may be a fraction.
        loss: the mean training loss since the previous check.
        validation: the model's metric on the validation events, or None if there are none.
    """

    epoch: float
    loss: float
    validation: float | None


Hook = Callable[[Any, EvaluationResult], None]


@dataclass(frozen=True)
class RunState:
    """How a fit is run. None of this changes what is learned.

    Attributes:
        checkpoints: a folder in which training keeps its progress.
        is_distributed: share each step with the other processes of torch.distributed's group.
    """

    checkpoints: Path | None = None
    is_distributed: bool = False


LOCAL_RUN = RunState()  # in this process, with no checkpoints


class Fitter(Protocol):
    """Fits one model. A recipe names its fitter, which is built as `fitter(data, run)`."""

    def fit(
        self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()
    ) -> EvaluationResult:
        """Fit the model, and return the result of the check whose weights it keeps.

        Validation events may decide when training stops, and are never trained on. Each hook is
        called as `hook(trainer, result)` at every check.
        """

    def arrays(self) -> Arrays:
        """Return the named arrays from which the recipe's `open` rebuilds the fitted model."""


def epochs_without_validation(config: Config) -> float:
    """Return how many epochs to train when there are no validation events to decide it."""
    return config.training.epochs or min(_EPOCHS_WITHOUT_VALIDATION, config.training.max_epochs)


def check_model_fits(log: Interactions, config: Config) -> None:
    """Raise before training starts if a low estimate of its memory exceeds the machine's."""
    needed = len(log.rows) * _BYTES_PER_EVENT + model_recipe(config).min_bytes(log)
    if model_recipe(config).learns:
        from graphrec.nn.devices import pick_device  # the other models need no torch

        recipe, on_cpu = embedding_recipe(config), pick_device(config.device).type == "cpu"
        # A trained table has Adam's two moments beside it, and perhaps its moving average.
        is_trained_on_cpu = on_cpu and not getattr(recipe, "freeze", False)
        copies = 3 + bool(config.training.averaging) if is_trained_on_cpu else 1
        needed += 4 * len(log.items) * getattr(recipe, "dim", 0) * (1 + copies * recipe.tables)
    advice = "lower embedding.dim or model.neighbours, or drop rare items with --k-core"
    require_memory(needed, f"{title_of(config)} on {len(log.items):,} items", advice)


def require_unseen(log: Interactions, train: Interactions, config: Config) -> None:
    """Raise if pretrained vectors were learned from events of `log` that `train` holds out."""
    if model_recipe(config).learns and embedding_recipe(config).leaks_held_out(log, train):
        raise GraphrecError(
            f"{config.embedding.name} was learned from events that are held out here, "
            "so its figures would be too high; name the method instead, as in "
            "--embedding item2vec"
        )


def fitter_for(data: TrainingData, run: RunState = LOCAL_RUN) -> Fitter:
    """Build the fitter that the configured model's recipe names."""
    fitter = model_recipe(data.config).fitter
    return (resolve_name(fitter) if isinstance(fitter, str) else fitter)(data, run)


class CountingFitter:
    """The fitter of a retriever that is computed from counts, with no gradient steps."""

    def __init__(self, data: TrainingData, run: RunState) -> None:
        self.data, self.recipe = data, model_recipe(data.config)
        assert isinstance(self.recipe, RetrieverRecipe)
        self.counted = self.recipe.count(data)

    def fit(
        self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()
    ) -> EvaluationResult:
        if validation is None:
            return EvaluationResult(0, 0, None)
        model = self.recipe.open(self.counted, "cpu")
        return EvaluationResult(0, 0, validation_ndcg(model, self.data, validation))

    def arrays(self) -> Arrays:
        return self.counted
