"""Top-k metrics, from ranking each held-out event's item against the whole catalogue."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphrec.data.interactions import Interactions
from graphrec.data.query import Query
from graphrec.data.sampling.examples import Examples
from graphrec.data.splits import HeldOut
from graphrec.evaluation.metrics import mean
from graphrec.graph.csr import CsrMatrix
from graphrec.models.recipes import NDCG
from graphrec.models.training_data import TrainingData
from graphrec.recall.predictor import Predictor
from graphrec.recall.retriever import HISTORIES_PER_BATCH, Retriever

CUTOFFS = (10, 20, 50)
BANDS = ("head", "middle", "tail")
MAX_VALIDATION_EVENTS = 10_000  # a standard error near 0.002, the same at every check
MAX_SEEN = 10_000  # so that a bot's many held-out events do not cost its whole history each


@dataclass(frozen=True, eq=False)
class Rankings:
    """Where items came in the lists that were recommended for held-out events.

    Attributes:
        ranks: [events] the rank of each event's item, from 1.
        best_ranks: [items] the best rank that each item had in any list, for coverage.

    Both are infinite beyond the depth that was searched.
    """

    ranks: np.ndarray
    best_ranks: np.ndarray


def rank_events(model: Retriever, data: TrainingData, events: Examples, depth: int) -> Rankings:
    """Recommend for each event, and find the rank of its item among the top `depth`.

    Ties count against the model: an event's item ranks after every item with the same score.
    """
    predictor, ranks = Predictor(model, data.popularity, data.log.repeats_are_common), []
    best_ranks = np.full(len(data.log.items), np.inf, np.float32)
    for query, targets in query_batches(events):
        found = predictor.recommend(query, depth + 1).results
        ranks.append(target_ranks(found, targets))
        np.minimum.at(best_ranks, found.items.values, np.float32(found.items.positions() + 1))
    every_rank = np.concatenate(ranks)
    return Rankings(np.where(every_rank <= depth, every_rank, np.inf), best_ranks)


def query_batches(events: Examples) -> Iterator[tuple[Query, np.ndarray]]:
    """Yield the events in batches, as (the query just before each event, the [B] true items)."""
    for first in range(0, len(events), HISTORIES_PER_BATCH):
        batch = events[first : first + HISTORIES_PER_BATCH]
        yield batch.query(MAX_SEEN), batch.candidates[:, 0]


def target_ranks(found: CsrMatrix, targets: np.ndarray) -> np.ndarray:
    """Return each target's rank in its row of `found`, or infinity if it is not there.

    `targets` is [rows]. A rank is the number of the row's items that score at least as high.
    """
    owners, target_scores = found.items.owners(), np.full(len(found), np.inf)
    is_target = found.items.values == targets[owners]
    target_scores[owners[is_target]] = found.scores[is_target]
    ranks = np.bincount(owners, found.scores >= target_scores[owners], minlength=len(found))
    return np.where(ranks > 0, ranks, np.inf)


def discounts(ranks: np.ndarray, k: int = 10) -> np.ndarray:
    """Return each event's NDCG@k, given the rank of its one relevant item."""
    return (ranks <= k) / np.log2(ranks + 1)


def validation_ndcg(model: Retriever, data: TrainingData, held_out: HeldOut) -> float:
    """Return NDCG@10 on at most `MAX_VALIDATION_EVENTS` evenly spaced held-out events."""
    events = held_out.events.examples
    stride = -(len(events) // -MAX_VALIDATION_EVENTS)
    return float(discounts(rank_events(model, data, events[::stride], 10).ranks).mean())


def ranking_metrics(train: Interactions, held_out: HeldOut, found: Rankings) -> dict[str, float]:
    """Return hit rate, recall, NDCG, MRR and coverage at each cutoff.

    Recall is a mean over users, coverage is a share of the items, and the others are means over
    events. Hit rate and NDCG at 10 are also given by popularity band and for warm and cold events.
    """
    ranks, metrics = found.ranks, {}
    users = np.unique(held_out.users, return_inverse=True)[1]
    for k in CUTOFFS:
        hits = ranks <= k
        metrics[f"hr@{k}"] = hits.mean()
        metrics[f"recall@{k}"] = (np.bincount(users, hits) / np.bincount(users)).mean()
        metrics[f"ndcg@{k}"] = discounts(ranks, k).mean()
        metrics[f"mrr@{k}"] = (hits / ranks).mean()
        metrics[f"coverage@{k}"] = (found.best_ranks <= k).mean()
    targets, bands = held_out.examples.candidates[:, 0], popularity_bands(train.item_counts)
    slices = {name: (bands[targets] == n) & ~held_out.cold_items for n, name in enumerate(BANDS)}
    slices |= {
        "warm": ~held_out.cold_users & ~held_out.cold_items,
        "cold_user": held_out.cold_users,
        "cold_item": held_out.cold_items,
    }
    for name, events in slices.items():
        metrics[f"{name}_hr@10"] = mean(ranks[events] <= 10)
        metrics[f"{name}_{NDCG}"] = mean(discounts(ranks[events]))
    return {name: float(value) for name, value in metrics.items()}


def popularity_bands(counts: np.ndarray) -> np.ndarray:
    """Return each item's index in `BANDS`. Each band has about a third of the events."""
    events_by_count = np.bincount(counts, counts)
    on_more_popular = (counts.sum() - np.cumsum(events_by_count))[counts]
    return (len(BANDS) * on_more_popular // counts.sum()).astype(np.int8)
