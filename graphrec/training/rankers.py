"""Training a ranker to tell each event from random items."""

from collections.abc import Iterator
from math import ceil

import torch
from torch import Tensor
from torch.nn import functional as F

from graphrec.data.examples import Examples
from graphrec.data.splits import HeldOut
from graphrec.errors import GraphrecError
from graphrec.evaluation.metrics import AUC, auc
from graphrec.models.ranker import SHORTLIST, Ranker, RankerRecipe
from graphrec.models.recipes import TrainingData
from graphrec.nn.weights import weights_of
from graphrec.recall.arrays import Arrays, prefixed
from graphrec.training.loop import Trainer


class RankerTrainer(Trainer[Ranker]):
    # Embeddings overfit within a few epochs, so validation comes several times in each.
    metric, checks_per_epoch = AUC, 4

    def __init__(self, data: TrainingData, recipe: RankerRecipe) -> None:
        self.data, config, self.examples = data, data.config, Examples.for_training(data.log)
        if not self.examples:
            raise GraphrecError("every user has had every item, so there are no negatives to learn")
        super().__init__(lambda: recipe.build(config.embedding_recipe().build(data)), config)
        self.events_per_step = ceil(self.settings.batch_size / (1 + self.settings.negatives))
        self.steps_per_epoch = ceil(len(self.examples) / self.events_per_step)

    def epoch(self) -> Iterator[Examples]:
        log, order = self.data.log, self.rng.permutation(len(self.examples))
        for start in range(0, len(order), self.events_per_step):
            events = self.examples[order[start : start + self.events_per_step]]
            yield events.with_negatives(
                log.item_sets, len(log.items), self.settings.negatives, self.rng
            )

    def loss(self, batch: Examples) -> Tensor:
        labels = torch.from_numpy(batch.labels()).to(self.device)
        return F.binary_cross_entropy_with_logits(self.network(self.network.batch(batch)), labels)

    def penalty(self) -> Tensor:
        return self.network.embedding.penalty()

    def validate(self, held_out: HeldOut) -> float:
        pairs = held_out.pairs.examples
        return auc(pairs.labels().ravel(), self.network.predict(pairs).ravel())

    def arrays(self) -> Arrays:
        return {
            "vectors": self.network.embedding.table().numpy(force=True),
            **prefixed("weights", weights_of(self.network)),
            **prefixed("shortlist", SHORTLIST.count(self.data)),
        }
