"""Training a pipeline's second stage to find the next item among the first stage's candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec.config import TrainingSettings
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.evaluation.retrieval import discounts, query_batches, target_ranks
from graphrec.graph.csr import CsrMatrix
from graphrec.models.retrievers.pipeline import CandidateGenerator, PipelineRecipe, Reranker
from graphrec.models.training_data import TrainingData
from graphrec.nn.sparse import group_logsumexp
from graphrec.recall.filters import ItemFilter
from graphrec.training.fitting import RunState
from graphrec.training.loop import Trainer, weighted_mean

_SCHEDULE = TrainingSettings(batch_size=64, learning_rate=5e-3, epochs=10, averaging=0.6)
_NORM_WEIGHT = 0.1
_ROWS_PER_CALL = 8192


@dataclass(frozen=True, eq=False)
class CandidateLists:
    """The re-ranker's examples: L lists of candidates, each of which holds the true next item.

    Attributes:
        features: for each list, a [candidates, features] matrix.
        targets: [L] the position of the true item in each list.
        events: the number of events, including those whose item was not a candidate.
        weights: [L] the events' weights, if they have any.
    """

    features: Ragged
    targets: np.ndarray
    events: int
    weights: np.ndarray | None = None

    @classmethod
    def of(
        cls, stage: CandidateGenerator, events: Examples, include_seen: bool
    ) -> "CandidateLists":
        """Generate candidates for each event, and keep the lists that hold the event's item."""
        empty = Ragged.from_lists([])
        rows = [stage.read(events[:0].query(0)).features(empty)]
        lengths = [empty.lengths]
        targets = [empty.values]
        were_found = [np.zeros(0, bool)]
        for query, next_items in query_batches(events):
            eligible = ItemFilter.after(query.histories, include_seen)
            evidence = stage.read(query)
            candidates = evidence.candidates(10, eligible)
            owners = candidates.owners()
            is_target = candidates.values == next_items[owners]
            found = np.bincount(owners, is_target, len(candidates)) > 0
            rows.append(evidence.features(candidates.where(found[owners])))
            lengths.append(candidates.lengths[found])
            targets.append(candidates.positions()[is_target])
            were_found.append(found)
        features = Ragged.from_lengths(np.concatenate(rows), np.concatenate(lengths))
        weights = None if events.weights is None else events.weights[np.concatenate(were_found)]
        return cls(features, np.concatenate(targets), len(events), weights)


class RerankerTrainer(Trainer[Reranker]):
    """Trains the re-ranker with a softmax cross-entropy over each list of candidates.

    A small second term pushes each list's sum of exp(logit) towards 1, so that scores are
    comparable across users. With no lists to learn from, it blends its inputs evenly.
    """

    checks_per_epoch = 1

    def __init__(
        self, lists: CandidateLists, recipe: PipelineRecipe, data: TrainingData, run: RunState
    ) -> None:
        self.lists, features = lists, torch.from_numpy(lists.features.values)
        config = data.config.model_copy(update={"training": _SCHEDULE, "device": "cpu"})
        # It is small, and its lists may differ a little between machines, so each trains its own.
        run = RunState() if run.is_distributed else run
        data = replace(data, config=config)
        super().__init__(lambda: Reranker(features.shape[1], recipe.hidden), data, run)
        self.network.standardise(features)
        self.steps_per_epoch = ceil(len(lists.targets) / self.settings.batch_size)

    def epoch(self) -> Iterator[np.ndarray]:
        order = self.rng.permutation(len(self.lists.targets))
        yield from np.array_split(order, self.steps_per_epoch)

    def to_tensors(self, examples: np.ndarray) -> tuple[Any, ...]:
        """Flatten the L lists at these indices, which have C candidates in all.

        Returns [C, features] features, [C] each candidate's list, [L] each target's row among the
        C, and [L] weights or None.
        """
        lists = self.lists.features.rows(examples)
        targets = lists.offsets[:-1] + self.lists.targets[examples]
        arrays = (lists.values, lists.owners().astype(np.int64), targets)
        weights = None if self.lists.weights is None else self.lists.weights[examples]
        return *map(torch.from_numpy, arrays), self.unit_weights(weights)

    def loss(self, batch: tuple[Any, ...]) -> Tensor:
        features, owners, targets, weights = batch
        logits = self.network(features)
        totals = group_logsumexp(logits, owners, len(targets))
        return weighted_mean(totals - logits[targets] + _NORM_WEIGHT * totals.square(), weights)

    @torch.no_grad()
    def validate(self, held_out: CandidateLists) -> float:
        """Return NDCG@10 over all events. One whose item was not a candidate counts as 0."""
        lists = held_out.features
        chunks = torch.from_numpy(lists.values).split(_ROWS_PER_CALL)
        logits = torch.cat([self.network(chunk) for chunk in chunks]).numpy()
        scored = CsrMatrix(Ragged(lists.positions(), lists.offsets), logits)
        ranks = target_ranks(scored, held_out.targets)
        return float(discounts(ranks).sum() / held_out.events)
