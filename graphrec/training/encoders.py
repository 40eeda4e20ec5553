"""Training a retriever to pick each next item out of the catalogue."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from graphrec.data.query import Query
from graphrec.data.sampling.negatives import SharedNegatives
from graphrec.data.sampling.windows import Windows
from graphrec.data.splits import HeldOut
from graphrec.errors import GraphrecError
from graphrec.evaluation.retrieval import validation_ndcg
from graphrec.models.encoder import Encoder, EncoderRecipe, Lookback, NearestItems
from graphrec.models.inputs import embedding_for
from graphrec.models.recipes import TrainingData
from graphrec.models.resolve import model_recipe
from graphrec.nn.layers.features import Bags
from graphrec.nn.layers.sampled_softmax import masked_bias, sampled_softmax
from graphrec.nn.sparse import distinct, take
from graphrec.nn.weights import weights_of
from graphrec.recall.arrays import Arrays, prefixed
from graphrec.recall.filters import ItemFilter
from graphrec.recall.index import ExactIndex, build_index
from graphrec.training.distributed import ProcessGroup
from graphrec.training.fitting import RunState
from graphrec.training.loop import Trainer, weighted_mean

_INDEX_QUERIES = 500

Sample = tuple[Windows, np.ndarray, np.ndarray]  # windows, [N] negatives, [N] logit corrections


@dataclass(frozen=True, eq=False)
class SequenceBatch:
    """E events from windows of users' histories, each one's next item, and N shared negatives."""

    items: Tensor  # [2E + N]: the events, their targets, and the negatives
    lookback: Lookback
    corrections: Tensor  # [N]: −log of each negative's chance to be drawn
    hidden: Tensor  # [spans, 3]: (first row, end row, column) of negatives to mask out
    context: Bags | None
    weights: Tensor | None  # [E]


class EncoderTrainer(Trainer[Encoder]):
    """Trains an encoder with a sampled softmax at every position of a window, in one pass."""

    checks_per_epoch = 1

    def __init__(self, data: TrainingData, run: RunState) -> None:
        log, recipe, example_weights = data.log, model_recipe(data.config), data.example_weights
        assert isinstance(recipe, EncoderRecipe)
        events = len(log) - int(np.count_nonzero(log.sequences.lengths))
        if not events and example_weights is None:
            raise GraphrecError("no user has two events, so only the model 'popular' can be fitted")
        super().__init__(lambda: recipe.build(embedding_for(data)), data, run)
        self.weights = log.positives.weight
        if example_weights is not None:
            events = self._windows().lengths.sum()
            self.weights = example_weights * log.positives.filled("weight")
        self.steps_per_epoch = ceil(events * self.settings.sample / self.settings.batch_size)
        self.negatives = SharedNegatives(log.item_counts, self.settings.negatives)
        features, positives = log.context_features, log.positives
        self.context = None
        if features is not None:
            self.context = features.encode(log.users.ids, log.sequences.owners(), positives.columns)

    def epoch(self) -> Iterator[Sample]:
        for windows in self._windows().shuffled(self.steps_per_epoch, self.rng):
            yield windows, *self.negatives.draw(self.rng)

    def part_of(self, batch: Sample, group: ProcessGroup) -> Sample:
        """Divide the windows among the processes, which all keep the same negatives."""
        return group.part_of(batch[0]), *batch[1:]

    def to_tensors(self, examples: Sample) -> SequenceBatch:
        windows, negatives, corrections = examples
        histories, events = windows.histories(), windows.target_events()
        # Seen items will be filtered out, so nothing is gained by learning to score them low.
        hidden = windows.hidden_negatives(negatives, not self.data.log.repeats_are_common)
        looked_up = np.concatenate([histories.values, windows.targets(), negatives])
        arrays = (looked_up, corrections, hidden)
        items, bias, spans = (torch.from_numpy(each).to(self.device) for each in arrays)
        context = None if self.context is None else Bags.of(self.context[events], self.device)
        weights = self.unit_weights(None if self.weights is None else self.weights[events])
        lookback = Lookback.of(histories, self.device, last_only=False)
        return SequenceBatch(items, lookback, bias, spans, context, weights)

    def vectors(self, batch: SequenceBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return unit vectors for the users after each event, their targets, and the negatives.

        The shapes are [E, dim], [E, dim] and [N, dim].
        """
        items, indices = distinct(batch.items)
        vectors = take(F.normalize(self.network.embedding(items)), indices)
        size = len(batch.lookback)
        x, targets, negatives = vectors.split([size, size, len(batch.corrections)])
        users = self.network(x, batch.lookback)
        if batch.context is not None:
            users = self.network.add_context(users[:, None], batch.context)[:, 0]
        return users, targets, negatives

    def loss(self, batch: SequenceBatch) -> Tensor:
        users, targets, negatives = self.vectors(batch)
        bias = masked_bias(batch.corrections, batch.hidden, len(users))
        losses = sampled_softmax(users / self.network.temperature, targets, negatives, bias)
        return weighted_mean(losses, batch.weights)

    def penalty(self) -> Tensor:
        return self.network.embedding.penalty()

    def validate(self, held_out: HeldOut) -> float:
        return validation_ndcg(self._exact_retriever(), self.data, held_out)

    def arrays(self) -> Arrays:
        """Return the item vectors, the weights, and a search index tuned on a sample of users."""
        model, log = self._exact_retriever(), self.data.log
        active = np.flatnonzero(log.sequences.lengths)
        rng = np.random.default_rng(self.seed)
        users = rng.choice(active, min(len(active), _INDEX_QUERIES), replace=False)
        histories = log.sequences.rows(users).latest(model.max_history)
        eligible = ItemFilter.after(histories, log.repeats_are_common)
        queries = model.scores(Query.of_histories(histories)).queries[0]
        index = build_index(model.vectors, self.data.config.index, queries, eligible)
        return {
            "vectors": model.vectors,
            **prefixed("weights", weights_of(self.network)),
            **prefixed("index", index.arrays()),
        }

    def _windows(self) -> Windows:
        """Cut the histories into windows, and return those that one epoch trains on."""
        windows = Windows.cut(self.data.log.sequences, self.network.max_history, self.rng)
        if self.data.example_weights is not None:
            return windows.predicting(self.data.example_weights == 1)
        return windows[self.sampled(len(windows))] if self.settings.sample < 1 else windows

    def _exact_retriever(self) -> NearestItems:
        """Return the network as a retriever with exact search, and leave it in eval mode."""
        vectors = F.normalize(self.network.embedding.table()).numpy(force=True)
        return NearestItems(self.network.eval(), ExactIndex(vectors))
