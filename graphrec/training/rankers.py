"""Training a ranker to tell positives from negatives: real ones, or else random items."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import HeldOut
from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError
from graphrec.evaluation.metrics import auc
from graphrec.models.batch import Batch
from graphrec.models.inputs import embedding_for
from graphrec.models.ranker import SHORTLIST, Ranker, RankerRecipe
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import model_recipe
from graphrec.nn.weights import weights_of
from graphrec.recall.arrays import Arrays, prefixed
from graphrec.training.fitting import RunState
from graphrec.training.loop import Trainer

# With real negatives, this share of rows is trained as if its item were unknown. Otherwise the
# predicted click rate of an item that training never saw would be arbitrary.
_AS_UNKNOWN = 0.05


@dataclass(frozen=True, eq=False)
class LabelledBatch:
    inputs: Batch
    labels: Tensor  # [B, C]
    weights: Tensor | None  # [B]


class RankerTrainer(Trainer[Ranker]):
    """Trains a ranker with binary cross-entropy on each row's candidates."""

    checks_per_epoch = 4  # embeddings overfit within a few epochs

    def __init__(self, data: TrainingData, run: RunState) -> None:
        log, recipe, example_weights = data.log, model_recipe(data.config), data.example_weights
        assert isinstance(recipe, RankerRecipe)
        rows = None if example_weights is None else np.flatnonzero(example_weights)
        self.examples = Examples.for_training(log, rows)
        if not self.examples and example_weights is None:
            raise GraphrecError("every user has had every item, so there are no negatives to learn")
        super().__init__(lambda: recipe.build(embedding_for(data)), data, run)
        self.negatives = 0 if log.has_real_negatives else self.settings.negatives
        rate = log.rows.filled("label").mean(dtype=np.float32) / (1 + self.negatives)
        self.network.prior += torch.tensor(rate).logit(1e-6).item()
        self.events_per_step = ceil(self.settings.batch_size / (1 + self.negatives))
        events_per_epoch = len(self.examples) * self.settings.sample
        self.steps_per_epoch = ceil(events_per_epoch / self.events_per_step)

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

    def to_tensors(self, examples: Examples) -> LabelledBatch:
        labels = torch.from_numpy(examples.labels()).to(self.device)
        weights = self.unit_weights(examples.weights)
        return LabelledBatch(self.network.batch(examples), labels, weights)

    def loss(self, batch: LabelledBatch) -> Tensor:
        weights = None if batch.weights is None else batch.weights[:, None]
        return F.binary_cross_entropy_with_logits(self.network(batch.inputs), batch.labels, weights)

    def penalty(self) -> Tensor:
        return self.network.penalty()

    def validate(self, held_out: HeldOut) -> float:
        pairs = held_out.pairs.examples
        return auc(pairs.labels().ravel(), self.network.predict(pairs).ravel())

    def arrays(self) -> Arrays:
        """Return the item vectors, the weights, and the arrays of the shortlist's retriever."""
        return {
            "vectors": self.network.embedding.table().numpy(force=True),
            **prefixed("weights", weights_of(self.network)),
            **prefixed("shortlist", SHORTLIST.count(self.data)),
        }
