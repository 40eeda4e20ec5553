"""Training a ranker to tell positives from negatives: real ones, or else random items."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import HeldOut
from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError
from graphrec.evaluation.metrics import AUC, auc
from graphrec.models.inputs import embedding_for
from graphrec.models.ranker import SHORTLIST, Ranker, RankerRecipe
from graphrec.models.recipes import TrainingData
from graphrec.nn.weights import weights_of
from graphrec.recall.arrays import Arrays, prefixed
from graphrec.training.loop import Trainer

# Of rows with real labels. Else the click rate of an item that training lacks would be arbitrary.
_AS_UNKNOWN = 0.05


class RankerTrainer(Trainer[Ranker]):
    # Embeddings overfit within a few epochs, so validation comes several times in each.
    metric, checks_per_epoch = AUC, 4

    def __init__(self, data: TrainingData, recipe: RankerRecipe) -> None:
        log, earlier = data.log, data.earlier
        wanted = _replayed(earlier.fresh_rows, data) if earlier else None
        self.examples = Examples.for_training(log, wanted)
        if not (self.examples or earlier):
            raise GraphrecError("every user has had every item, so there are no negatives to learn")
        super().__init__(lambda: recipe.build(embedding_for(data)), data)
        self.negatives = 0 if log.has_real_negatives else self.settings.negatives
        if not earlier:
            rate = self.examples.labels().mean() / (1 + self.negatives)
            self.network.prior += torch.tensor(rate).logit(1e-6).item()
        self.events_per_step = ceil(self.settings.batch_size / (1 + self.negatives))
        self.steps_per_epoch = ceil(
            len(self.examples) * self.settings.sample / self.events_per_step
        )

    def epoch(self) -> Iterator[Examples]:
        order = self.sampled(len(self.examples))
        for start in range(0, len(order), self.events_per_step):
            events = self.examples[order[start : start + self.events_per_step]]
            if self.negatives:
                events = events.with_negatives(self.data.log, self.negatives, self.rng)
            else:
                unknown = self.rng.random((len(events), 1)) < _AS_UNKNOWN
                events = replace(events, candidates=np.where(unknown, UNKNOWN, events.candidates))
            yield events

    def loss(self, batch: Examples) -> Tensor:
        logits, labels = self.network(self.network.batch(batch)), torch.from_numpy(batch.labels())
        weights = None if batch.weights is None else self.shares(batch.weights)[:, None]
        return F.binary_cross_entropy_with_logits(logits, labels.to(self.device), weights)

    def penalty(self) -> Tensor:
        return self.network.penalty()

    def validate(self, held_out: HeldOut) -> float:
        pairs = held_out.pairs.examples
        return auc(pairs.labels().ravel(), self.network.predict(pairs).ravel())

    def arrays(self) -> Arrays:
        return {
            "vectors": self.network.embedding.table().numpy(force=True),
            **prefixed("weights", weights_of(self.network)),
            **prefixed("shortlist", SHORTLIST.count(self.data)),
        }


def _replayed(fresh: np.ndarray, data: TrainingData) -> np.ndarray:
    """The new rows, and a sample of the others so that those are not forgotten."""
    config, labels = data.config, data.log.rows.fields.get("label")
    if labels is not None and len(np.unique(labels[fresh])) < 2:  # it would learn a false rate
        return np.empty(0, np.int64)
    rng, others = np.random.default_rng([config.seed, len(fresh)]), np.flatnonzero(~fresh)
    count = min(round(config.update.replay * fresh.sum()), len(others))
    return np.sort(np.r_[np.flatnonzero(fresh), rng.choice(others, count, replace=False)])
