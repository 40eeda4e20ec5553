"""Training a retriever to pick each next item out of the catalogue."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from graphrec.data.sampling.examples import Examples
from graphrec.data.sampling.negatives import SharedNegatives
from graphrec.data.sampling.windows import Windows
from graphrec.data.splits import HeldOut
from graphrec.errors import GraphrecError
from graphrec.evaluation.retrieval import NDCG, validation_ndcg
from graphrec.models.encoder import Encoder, EncoderRecipe, NearestItems
from graphrec.models.inputs import embedding_for
from graphrec.models.recipes import TrainingData
from graphrec.nn.layers.features import Bags
from graphrec.nn.layers.sampled_softmax import sampled_softmax
from graphrec.nn.sparse import distinct, take
from graphrec.nn.weights import weights_of
from graphrec.recall.arrays import Arrays, prefixed
from graphrec.recall.filters import ItemFilter
from graphrec.recall.index import ExactIndex, build_index
from graphrec.training.distributed import ProcessGroup
from graphrec.training.loop import Trainer

_INDEX_QUERIES = 500

Batch = tuple[Windows, np.ndarray, np.ndarray]  # with its negatives and their corrections


class EncoderTrainer(Trainer[Encoder]):
    """A sampled softmax at every position of a window, in one pass."""

    metric, checks_per_epoch = NDCG, 1

    def __init__(self, data: TrainingData, recipe: EncoderRecipe) -> None:
        log = data.log
        if (
            not (events := len(log) - int(np.count_nonzero(log.sequences.lengths)))
            and not data.earlier
        ):
            raise GraphrecError("no user has two events, so only the model 'popular' can be fitted")
        super().__init__(lambda: recipe.build(embedding_for(data)), data)
        self.weights = log.fields.get("weight")
        if data.earlier:
            # A new event is learned from in its window, whose other events are the replay.
            fresh, targets = data.earlier.fresh_events, self._windows().target_events()
            events, new = len(targets), fresh[targets].sum()
            share = min(1, data.config.update.replay * new / max(events - new, 1))
            shares = np.where(fresh, np.float32(1), np.float32(max(share, 1e-6)))
            self.weights = shares if self.weights is None else shares * self.weights
        self.steps_per_epoch = ceil(events * self.settings.sample / self.settings.batch_size)
        self.negatives = SharedNegatives(log.item_counts, self.settings.negatives)
        self.context = Examples.of_rows(log, log.profiles).context if log.profiles else None

    def epoch(self) -> Iterator[Batch]:
        for batch in self._windows().shuffled(self.steps_per_epoch, self.rng):
            yield batch, *self.negatives.draw(self.rng)

    def part_of(self, batch: Batch, group: ProcessGroup) -> Batch:
        return group.part_of(batch[0]), *batch[1:]

    def loss(self, batch: Batch) -> Tensor:
        windows, negatives, corrections = batch
        histories = windows.histories()
        # Seen items will be filtered out, so nothing is gained by learning to score them low.
        bias = windows.bias(negatives, corrections, not self.data.log.repeats_are_common)
        wanted = np.concatenate([histories.values, windows.targets(), negatives])
        items, places = distinct(torch.from_numpy(wanted).to(self.device))
        vectors = take(F.normalize(self.network.embedding(items)), places)
        x, targets, others = vectors.split([len(bias), len(bias), len(negatives)])
        users, events = self.network(x, histories, last_only=False), windows.target_events()
        if self.context is not None:
            users = self.network.add_context(
                users[:, None], Bags.of(self.context[events], self.device)
            )[:, 0]
        users = users / self.network.temperature
        losses = sampled_softmax(users, targets, others, torch.from_numpy(bias).to(self.device))
        weights = self.weights
        return (losses if weights is None else losses * self.shares(weights[events])).mean()

    def penalty(self) -> Tensor:
        return self.network.embedding.penalty()

    def validate(self, held_out: HeldOut) -> float:
        return validation_ndcg(self._exact(), self.data.log, held_out)

    def arrays(self) -> Arrays:
        model, log = self._exact(), self.data.log
        active = np.flatnonzero(log.sequences.lengths)
        users = np.random.default_rng(self.seed).choice(
            active, min(len(active), _INDEX_QUERIES), replace=False
        )
        histories = log.sequences.rows(users).latest(model.max_history)
        eligible = ItemFilter.after(histories, log.repeats_are_common)
        queries = model.scores(histories).queries[0]
        index = build_index(model.vectors, self.data.config.index, queries, eligible)
        return {
            "vectors": model.vectors,
            **prefixed("weights", weights_of(self.network)),
            **prefixed("index", index.arrays()),
        }

    def _windows(self) -> Windows:
        windows = Windows.cut(self.data.log.sequences, self.network.max_history, self.rng)
        if self.data.earlier:
            return windows.predicting(self.data.earlier.fresh_events)
        return windows[self.sampled(len(windows))] if self.settings.sample < 1 else windows

    def _exact(self) -> NearestItems:
        vectors = F.normalize(self.network.embedding.table()).numpy(force=True)
        return NearestItems(self.network.eval(), ExactIndex(vectors))
