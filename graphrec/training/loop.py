"""The one training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from math import inf
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from graphrec.config import Config
from graphrec.errors import GraphrecError
from graphrec.nn.devices import pick_device
from graphrec.nn.optim import RowAdam
from graphrec.progress import progress_bar
from graphrec.training.fitting import Check

STEPS_PER_CHECK = (20, 2000)  # at least, at most
DIVERGED_LOSS = 100  # guessing costs 0.69 for a click, and 14 among a million items

Network = TypeVar("Network", bound=nn.Module)


Hook = Callable[[Any, Check], None]


class Trainer(ABC, Generic[Network]):
    """Builds a network and fits it. A subclass says on what, and by which loss."""

    metric: str
    checks_per_epoch: int
    steps_per_epoch: int

    def __init__(self, build: Callable[[], Network], config: Config) -> None:
        self.title, self.settings, self.seed = config.title, config.training, config.seed
        self.device, self.rng = pick_device(config.device), np.random.default_rng(config.seed)
        with self._seeded():
            self.network = build().to(self.device)
        self.parameters = [each for each in self.network.parameters() if each.requires_grad]
        self.optimiser = RowAdam(self.network.parameters(), self.settings.learning_rate)

    @abstractmethod
    def epoch(self) -> Iterator[Any]:
        """Batches, in a new order each time."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def validate(self, held_out: Any) -> float:
        """The `metric`, of which more is better."""

    def penalty(self) -> Tensor | float:
        return 0

    def fit(self, validation: Any = None, hooks: Sequence[Hook] = ()) -> Check:
        """Train for `epochs` if that is set; else until the validation metric peaks, and keep that.

        Hooks are called at each check. Returns the check at which the network now stands.
        """
        if not self.parameters:
            return Check(0, 0, None if validation is None else self.validate(validation))
        settings, best, best_weights, stale = self.settings, None, [], 0
        stop_early = settings.epochs is None and validation is not None
        with self._seeded(), progress_bar(self.title, settings.epochs) as show:
            for check in self._checks(settings.epochs or settings.max_epochs, validation, show):
                for hook in hooks:
                    hook(self, check)
                if not stop_early:
                    best = check
                elif best is None or (check.validation or 0) > (best.validation or 0):
                    best, stale = check, 0
                    best_weights = [each.detach().clone() for each in self.parameters]
                elif (stale := stale + 1) >= settings.patience:
                    break
        self._swap(best_weights)
        self.network.eval()
        with torch.no_grad():  # no step's loss has yet seen the last update
            loss = self.loss(next(self.epoch())).item()
        self._require_sound(loss if all(p.isfinite().all() for p in self.parameters) else inf)
        assert best is not None
        return best

    def batches(self) -> Iterator[Any]:
        while True:
            yield from self.epoch()

    def step(self, batch: Any) -> float:
        """One update. Returns the loss before it."""
        loss = self.loss(batch)
        self.optimiser.zero_grad()
        (loss + self.penalty()).backward()
        self.optimiser.step()
        return loss.item()

    def _checks(
        self, epochs: float, validation: Any, show: Callable[[float, str], None]
    ) -> Iterator[Check]:
        """At each check, the network holds a moving average of its weights at the checks so far."""
        total = max(1, round(epochs * self.steps_per_epoch))
        interval = np.clip(self.steps_per_epoch / self.checks_per_epoch, *STEPS_PER_CHECK)
        losses, score, status = [], None, ""
        average: list[Tensor] = []
        self.network.train()
        for step, batch in enumerate(islice(self.batches(), total), start=1):
            losses.append(self.step(batch))
            self._require_sound(losses[-1])
            epoch = step / self.steps_per_epoch
            show(epoch, f"epoch {epoch:.1f}{status}")
            if step % interval < 1 or step == total:
                average = self._averaged(average)
                latest = self._swap(average)
                self.network.eval()
                if validation is not None:
                    score = self.validate(validation)
                    status = f", validation {self.metric} {score:.4f}"
                yield Check(epoch, float(np.mean(losses)), score)
                if step < total:
                    self._swap(latest)
                    self.network.train()
                    losses = []

    def _averaged(self, average: list[Tensor]) -> list[Tensor]:
        if not (kept := self.settings.averaging):
            return []
        latest = [each.detach() for each in self.parameters]
        return [new.lerp(old, kept) for new, old in zip(latest, average or latest, strict=True)]

    def _swap(self, weights: list[Tensor]) -> list[Tensor]:
        """Put these weights in the network, if there are any, and return those that it had."""
        former = [each.data for each in self.parameters]
        for parameter, values in zip(self.parameters, weights, strict=False):
            parameter.data = values
        return former

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """Leaves the caller's random numbers as they were."""
        devices = [self.device] * (self.device.type == "cuda")
        with torch.random.fork_rng(devices=devices):
            torch.default_generator.manual_seed(self.seed)
            for device in devices:
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(self.seed)
            yield

    def _require_sound(self, loss: float) -> None:
        if not loss < DIVERGED_LOSS:
            rate = self.settings.learning_rate
            raise GraphrecError(f"training diverged; lower training.learning_rate from {rate:g}")
