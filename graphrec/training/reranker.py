"""Training a pipeline's second stage to find the next item among the first stage's candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import torch
from torch import Tensor

from graphrec.config import TrainingSettings
from graphrec.data.ragged import Ragged
from graphrec.data.sampling.examples import Examples
from graphrec.evaluation.retrieval import NDCG, discounts, ranks_in, requests
from graphrec.graph.csr import CsrMatrix
from graphrec.models.retrievers.pipeline import CandidateGenerator, PipelineRecipe, Reranker
from graphrec.models.training_data import TrainingData
from graphrec.nn.sparse import group_logsumexp
from graphrec.training.fitting import EvaluationResult, Hook
from graphrec.training.loop import Trainer

_SCHEDULE = TrainingSettings(batch_size=64, learning_rate=5e-3, epochs=10, averaging=0.6)
_NORMALISING = 0.1
_ROWS_PER_CALL = 8192


@dataclass(frozen=True, eq=False)
class CandidateLists:
    """Of the `events` whose item was a candidate: all candidates' features, and its place."""

    features: Ragged
    targets: np.ndarray
    events: int
    weights: np.ndarray | None = None

    @classmethod
    def of(
        cls, stage: CandidateGenerator, events: Examples, include_seen: bool
    ) -> "CandidateLists":
        none = Ragged.from_lists([])
        rows, lengths, targets = [stage.read(none).features(none)], [none.lengths], [none.values]
        were_found = [np.zeros(0, bool)]
        for histories, eligible, wanted in requests(events, include_seen):
            evidence = stage.read(histories)
            candidates = evidence.candidates(10, eligible)
            owners = candidates.owners()
            is_target = candidates.values == wanted[owners]
            found = np.bincount(owners, is_target, len(candidates)) > 0
            rows.append(evidence.features(candidates.where(found[owners])))
            lengths.append(candidates.lengths[found])
            targets.append(candidates.positions()[is_target])
            were_found.append(found)
        features = Ragged.from_lengths(np.concatenate(rows), np.concatenate(lengths))
        weights = None if events.weights is None else events.weights[np.concatenate(were_found)]
        return cls(features, np.concatenate(targets), len(events), weights)


class RerankerTrainer(Trainer[Reranker]):
    """A softmax over each list.

    A small second term makes a list's odds sum to 1, so that scores compare across users.
    """

    metric, checks_per_epoch = NDCG, 1
    shares_batches = False  # it is small, and its lists may differ a little between machines

    def __init__(self, lists: CandidateLists, recipe: PipelineRecipe, data: TrainingData) -> None:
        self.lists, features = lists, torch.from_numpy(lists.features.values)
        config = data.config.model_copy(update={"training": _SCHEDULE, "device": "cpu"})
        data = replace(
            data, config=config, checkpoints=None if data.is_distributed else data.checkpoints
        )
        super().__init__(
            lambda: Reranker(features.shape[1], recipe.hidden),
            data,
        )
        self.network.standardise(features)
        self.steps_per_epoch = ceil(len(lists.targets) / self.settings.batch_size)

    def fit(
        self, validation: CandidateLists | None = None, hooks: Sequence[Hook] = ()
    ) -> EvaluationResult:
        """With no list to learn from, it stays an even blend."""
        return (
            super().fit(validation, hooks) if self.steps_per_epoch else EvaluationResult(0, 0, None)
        )

    def epoch(self) -> Iterator[np.ndarray]:
        yield from np.array_split(
            self.rng.permutation(len(self.lists.targets)), self.steps_per_epoch
        )

    def loss(self, batch: np.ndarray) -> Tensor:
        lists = self.lists.features.rows(batch)
        logits = self.network(torch.from_numpy(lists.values))
        totals = group_logsumexp(logits, torch.from_numpy(lists.owners()).long(), len(batch))
        own = logits[lists.offsets[:-1] + self.lists.targets[batch]]
        losses, weights = totals - own + _NORMALISING * totals.square(), self.lists.weights
        return (losses if weights is None else losses * self.shares(weights[batch])).mean()

    @torch.no_grad()
    def validate(self, held_out: CandidateLists) -> float:
        lists = held_out.features
        chunks = torch.from_numpy(lists.values).split(_ROWS_PER_CALL)
        logits = torch.cat([self.network(chunk) for chunk in chunks]).numpy()
        ranks = ranks_in(
            CsrMatrix(Ragged(lists.positions(), lists.offsets), logits), held_out.targets
        )
        return float(discounts(ranks).sum() / held_out.events)
