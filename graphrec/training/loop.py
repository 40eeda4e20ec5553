"""The one training loop."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from itertools import islice
from math import ceil, inf
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from graphrec.errors import GraphrecError
from graphrec.models.resolve import model_recipe, title_of
from graphrec.models.training_data import TrainingData
from graphrec.nn.devices import pick_device
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.optim import RowAdam
from graphrec.progress import progress_bar
from graphrec.training.checkpoints import Checkpoint, key_of
from graphrec.training.distributed import ProcessGroup
from graphrec.training.fitting import EvaluationResult, Hook, RunState

logger = logging.getLogger("graphrec")

STEPS_PER_CHECK = (20, 2000)  # at least, at most
DIVERGED_LOSS = 100  # guessing costs 0.69 for a click, and 14 among a million items

Network = TypeVar("Network", bound=nn.Module)


@dataclass
class Progress:
    """The state of the loop, which a checkpoint saves. The lists match `Trainer.parameters`.

    Attributes:
        step: the number of optimiser steps so far.
        stale: the number of checks since the validation metric last improved.
        best: the best check so far, or the latest one if there is no early stopping.
        best_weights: the weights at that check. It is empty if there is no early stopping.
        average: the weights' exponential moving average (EMA), if `training.averaging` is set. The
            network holds these during a check.
        latest: the weights without averaging, as of the last check.
        dropout_state: torch's random state, if training resumes from a snapshot.
    """

    step: int = 0
    stale: int = 0
    best: EvaluationResult | None = None
    best_weights: list[Tensor] = field(default_factory=list)
    average: list[Tensor] = field(default_factory=list)
    latest: list[Tensor] = field(default_factory=list)
    dropout_state: Tensor | None = None


class Trainer(ABC, Generic[Network]):
    """Builds a network and fits it. A subclass supplies the examples, the loss and the metric.

    `epoch` picks each step's examples, `to_tensors` moves them to the device as a batch, and `loss`
    is pure torch on that batch. About `checks_per_epoch` times an epoch, training pauses for a
    check, at which it validates and calls the hooks.
    """

    checks_per_epoch: int
    steps_per_epoch: int

    def __init__(self, build: Callable[[], Network], data: TrainingData, run: RunState) -> None:
        self.data, self.run, config = data, run, data.config
        self.metric = model_recipe(config).metric
        self.title, self.settings, self.seed = title_of(config), config.training, config.seed
        self.device, self.rng = pick_device(config.device), np.random.default_rng(config.seed)
        self.progress = Progress()
        with self._seeded():
            self.network = build().to(self.device)
        self.group = ProcessGroup() if run.is_distributed else None
        if self.group:
            state = {name: each.cpu() for name, each in self.network.state_dict().items()}
            self.network.load_state_dict(self.group.broadcast(state))
        self.parameters: list[Tensor] = [p for p in self.network.parameters() if p.requires_grad]
        # Batch norm statistics are averaged and restored along with the weights that they match.
        norms = [each for each in self.network.modules() if isinstance(each, nn.BatchNorm1d)]
        self.parameters += [b for each in norms for b in each.buffers() if b.is_floating_point()]
        self.optimiser = RowAdam(self.network.parameters(), self.settings.learning_rate)

    @abstractmethod
    def epoch(self) -> Iterator[Any]:
        """Yield the examples of each step of one epoch, in a new order at each call."""

    @abstractmethod
    def to_tensors(self, examples: Any) -> Any: ...

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def validate(self, held_out: Any) -> float:
        """Return the value of `metric` on held-out events. Higher is better."""

    def sampled(self, count: int) -> np.ndarray:
        """Return the shuffled indices of a `training.sample` share of `count` examples."""
        if self.settings.sample == 1:
            return self.rng.permutation(count)
        return self.rng.choice(count, ceil(count * self.settings.sample), replace=False)

    def part_of(self, batch: Any, group: ProcessGroup) -> Any:
        return group.part_of(batch)

    def penalty(self) -> Tensor | float:
        """Return the regularisation term that is added to the current step's loss."""
        return 0

    def unit_weights(self, weights: np.ndarray | None) -> Tensor | None:
        """Scale a batch's [B] weights to a mean of 1, so that the penalty keeps its strength."""
        return None if weights is None else torch.tensor(weights / weights.mean()).to(self.device)

    def fit(self, validation: Any = None, hooks: Sequence[Hook] = ()) -> EvaluationResult:
        """Train the network, and return the result of the check whose weights it ends with.

        If `training.epochs` is set, it trains exactly that long. Otherwise it trains for up to
        `max_epochs`, and with `validation` it stops early and keeps the best weights. Hooks are
        called at each check. If the run has a checkpoint, training resumes from it.
        """
        if not (self.parameters and self.steps_per_epoch):
            self.network.eval()
            return EvaluationResult(0, 0, None if validation is None else self.validate(validation))
        if folder := self.run.checkpoints:
            name = key_of(f"{type(self).__name__} {len(self.data.log.rows)}", self.data.config)
            checkpoint = Checkpoint(folder / f"{name}.pt")
            hooks = hooks if self.group and self.group.rank else [*hooks, checkpoint]
            if snapshot := self._on_rank_zero(checkpoint.read):
                logger.info(f"Resuming {self.title} at epoch {self.restore(snapshot):.2f}.")
        settings, progress = self.settings, self.progress
        stop_early = settings.epochs is None and validation is not None
        with self._seeded(), progress_bar(self.title, settings.epochs) as show:
            for check in self._checks(settings.epochs or settings.max_epochs, validation, show):
                best = progress.best
                if not stop_early:
                    progress.best = check
                elif best is None or (check.validation or 0) > (best.validation or 0):
                    progress.best, progress.stale = check, 0
                    progress.best_weights = [each.detach().clone() for each in self.parameters]
                else:
                    progress.stale += 1
                for hook in hooks:
                    hook(self, check)
        self._swap(progress.best_weights or progress.average)
        best, self.progress = progress.best, Progress()
        self.network.eval()
        with torch.no_grad():  # no step's loss has yet seen the last update
            loss = self.loss(self.to_tensors(next(self.epoch()))).item()
        self._check_loss(loss if all(p.isfinite().all() for p in self.parameters) else inf)
        assert best is not None
        return best

    def snapshot(self) -> dict[str, Any]:
        """Return the state from which a new trainer can resume exactly. Call it from a hook."""
        assert self.progress.best is not None
        random = torch.cuda.get_rng_state(self.device) if self._on_gpu else torch.get_rng_state()
        best = astuple(self.progress.best)
        progress = vars(self.progress) | {"best": best, "dropout_state": random}
        return {"progress": progress, "optimiser": self.optimiser.state_dict(), "gpu": self._on_gpu}

    def restore(self, snapshot: dict[str, Any]) -> float:
        """Load a `snapshot`, and return the epoch from which training resumes."""
        self.progress = progress = Progress(**snapshot["progress"])
        progress.best = EvaluationResult(*snapshot["progress"]["best"])
        for weights in (progress.best_weights, progress.average, progress.latest):
            weights[:] = [each.to(self.device) for each in weights]
        if snapshot["gpu"] != self._on_gpu:
            progress.dropout_state = None
        self._swap(progress.latest)
        self.optimiser.load_state_dict(snapshot["optimiser"])
        return progress.step / self.steps_per_epoch

    def batches(self) -> Iterator[Any]:
        """Yield each step's examples, epoch after epoch, without end."""
        while True:
            yield from self.epoch()

    def step(self, batch: Any) -> float:
        """Take one optimiser step. Return the loss before it, without the penalty."""
        loss = self.loss(self.to_tensors(self.part_of(batch, self.group) if self.group else batch))
        if self.group:
            for each in self.network.modules():
                if isinstance(each, ItemEmbedding) and each.l2:
                    self.group.pool_lookups(each)
        self.optimiser.zero_grad()
        (loss + self.penalty()).backward()
        if self.group:
            mean = self.group.average_gradients(loss, list(self.network.parameters()))
        else:
            mean = loss.item()
        self.optimiser.step()
        return mean

    def _checks(
        self, epochs: float, validation: Any, show: Callable[[float, str], None]
    ) -> Iterator[EvaluationResult]:
        """Train until `epochs` or the patience runs out, and yield a result at each check.

        While the caller handles a result, the network is in eval mode and holds the EMA of its
        weights, if averaging is on. Training then continues from the weights without averaging.
        """
        total = max(1, round(epochs * self.steps_per_epoch))
        interval = np.clip(self.steps_per_epoch / self.checks_per_epoch, *STEPS_PER_CHECK)
        losses, score, status, progress = [], None, "", self.progress
        # Batches from before a snapshot are drawn again and skipped, to replay the rng.
        batches = islice(self.batches(), progress.step, total)
        self.network.train()
        while (
            progress.stale < self.settings.patience and (batch := next(batches, None)) is not None
        ):
            losses.append(self.step(batch))
            self._check_loss(losses[-1])
            progress.step += 1
            epoch = progress.step / self.steps_per_epoch
            show(epoch, f"epoch {epoch:.1f}{status}")
            if progress.step % interval < 1 or progress.step == total:
                progress.average = self._updated_ema(progress.average)
                progress.latest = self._swap(progress.average)
                self.network.eval()
                if validation is not None:
                    score = self._on_rank_zero(lambda: self.validate(validation))
                    status = f", validation {self.metric.upper()} {score:.4f}"
                yield EvaluationResult(epoch, float(np.mean(losses)), score)
                self._swap(progress.latest)
                self.network.train()
                losses = []

    def _on_rank_zero(self, work: Callable[[], Any]) -> Any:
        """Return `work()`. In a process group only rank 0 calls it, and all get its result."""
        return self.group.broadcast(None if self.group.rank else work()) if self.group else work()

    def _updated_ema(self, average: list[Tensor]) -> list[Tensor]:
        """Return the EMA moved towards the current weights, or [] if averaging is off."""
        if not (decay := self.settings.averaging):
            return []
        latest = [each.detach() for each in self.parameters]
        return [new.lerp(old, decay) for new, old in zip(latest, average or latest, strict=True)]

    def _swap(self, weights: list[Tensor]) -> list[Tensor]:
        """Put `weights` in the network, unless the list is empty, and return those that it had."""
        previous = [each.data for each in self.parameters]
        for parameter, values in zip(self.parameters, weights, strict=False):
            parameter.data = values
        return previous

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Seed torch for the block, or resume its saved state. The caller's state is put back."""
        with torch.random.fork_rng(devices=[self.device] * self._on_gpu):
            torch.default_generator.manual_seed(self.seed)
            generator = torch.default_generator
            if self._on_gpu:
                chosen = self.device.index
                index = torch.cuda.current_device() if chosen is None else chosen
                generator = torch.cuda.default_generators[index]
                generator.manual_seed(self.seed)
            if self.progress.dropout_state is not None:
                generator.set_state(self.progress.dropout_state)
            yield

    @property
    def _on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def _check_loss(self, loss: float) -> None:
        if not loss < DIVERGED_LOSS:
            rate = self.settings.learning_rate
            raise GraphrecError(f"training diverged; lower training.learning_rate from {rate:g}")


def weighted_mean(losses: Tensor, weights: Tensor | None) -> Tensor:
    return (losses if weights is None else losses * weights).mean()
