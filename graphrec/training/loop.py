"""The one training loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil, inf

import numpy as np
import torch
from torch.nn import functional as F

from graphrec.config import Config
from graphrec.data.examples import Examples
from graphrec.data.interactions import Interactions
from graphrec.data.splits import HeldOut
from graphrec.errors import GraphrecError
from graphrec.evaluation.metrics import auc, log_loss
from graphrec.models.ranker import Ranker
from graphrec.models.recipes import TrainingData
from graphrec.nn.devices import pick_device
from graphrec.nn.optim import RowAdam
from graphrec.progress import progress_bar

# Embeddings overfit within a few epochs, so validation comes several times in each.
CHECKS_PER_EPOCH = 4
STEPS_PER_CHECK = (20, 2000)  # at least, at most
DIVERGED_LOSS = 100  # guessing costs 0.69


@dataclass(frozen=True)
class Check:
    """Where training stood at one of its pauses."""

    epoch: float
    loss: float
    validation_auc: float | None


Hook = Callable[["Trainer", Check], None]


class Trainer:
    """Builds the configured model on a log, and fits it."""

    def __init__(self, log: Interactions, config: Config) -> None:
        self.data, self.settings = TrainingData(log, config), config.training
        self.examples = Examples.for_training(log)
        if not self.examples:
            raise GraphrecError("every user has had every item, so there are no negatives to learn")
        self.device = pick_device(config.device)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            embedding = config.embedding_recipe().build(self.data)
            self.ranker: Ranker = config.ranker_recipe().build(embedding).to(self.device)
        self.optimiser = RowAdam(self.ranker.parameters(), self.settings.learning_rate)
        self.rng = np.random.default_rng(config.seed)
        self.events_per_step = ceil(self.settings.batch_size / (1 + self.settings.negatives))
        self.steps_per_epoch = ceil(len(self.examples) / self.events_per_step)

    def fit(self, validation: HeldOut | None = None, hooks: Sequence[Hook] = ()) -> Check:
        """Train for `epochs` if that is set; else until validation AUC peaks, and keep the peak.

        Hooks are called at each check. Returns the check at which the model now stands.
        """
        settings, best, best_weights, stale = self.settings, None, None, 0
        stop_early = settings.epochs is None and validation is not None
        config = self.data.config
        with progress_bar(
            f"{config.model.name} + {config.embedding.name}", settings.epochs
        ) as show:
            for check in self._checks(settings.epochs or settings.max_epochs, validation, show):
                for hook in hooks:
                    hook(self, check)
                if not stop_early:
                    best = check
                elif best is None or (check.validation_auc or 0) > (best.validation_auc or 0):
                    best, stale = check, 0
                    best_weights = [p.detach().clone() for p in self.ranker.parameters()]
                elif (stale := stale + 1) >= settings.patience:
                    break
        for parameter, weights in zip(self.ranker.parameters(), best_weights or (), strict=False):
            parameter.data = weights
        # No step's loss has yet seen the last update.
        probe = next(self.batches())
        loss = log_loss(probe.labels().ravel(), self.ranker.predict(probe).ravel())
        finite = all(parameter.isfinite().all() for parameter in self.ranker.parameters())
        self._require_sound(loss if finite else inf)
        assert best is not None
        return best

    def batches(self) -> Iterator[Examples]:
        """Epoch after epoch, each in a new order and with new negatives."""
        log, negatives = self.data.log, self.settings.negatives
        while True:
            order = self.rng.permutation(len(self.examples))
            for start in range(0, len(order), self.events_per_step):
                events = self.examples[order[start : start + self.events_per_step]]
                yield events.with_negatives(log.item_sets, len(log.items), negatives, self.rng)

    def step(self, examples: Examples) -> float:
        """One update. Returns the cross-entropy before it."""
        logits = self.ranker(self.ranker.batch(examples))
        labels = torch.from_numpy(examples.labels()).to(self.device)
        loss = F.binary_cross_entropy_with_logits(logits, labels)
        self.optimiser.zero_grad()
        (loss + self.ranker.embedding.penalty()).backward()
        self.optimiser.step()
        return loss.item()

    def _checks(
        self, epochs: float, validation: HeldOut | None, show: Callable[[float, str], None]
    ) -> Iterator[Check]:
        total = max(1, round(epochs * self.steps_per_epoch))
        interval = np.clip(self.steps_per_epoch / CHECKS_PER_EPOCH, *STEPS_PER_CHECK)
        losses, score = [], None
        for step, examples in enumerate(islice(self.batches(), total), start=1):
            losses.append(self.step(examples))
            self._require_sound(losses[-1])
            epoch = step / self.steps_per_epoch
            show(epoch, f"epoch {epoch:.1f}" + (f", validation AUC {score:.4f}" if score else ""))
            if step % interval < 1 or step == total:
                if validation is not None:
                    logits = self.ranker.predict(validation.examples)
                    score = auc(validation.examples.labels().ravel(), logits.ravel())
                yield Check(epoch, float(np.mean(losses)), score)
                losses = []
                self.ranker.train()

    def _require_sound(self, loss: float) -> None:
        if not loss < DIVERGED_LOSS:
            rate = self.settings.learning_rate
            raise GraphrecError(f"training diverged; lower training.learning_rate from {rate:g}")
