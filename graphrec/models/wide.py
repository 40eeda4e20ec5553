"""The linear part of DeepFM and of Wide & Deep."""

import numpy as np
import torch
from torch import Tensor, nn

from graphrec.data.vocabulary import UNKNOWN
from graphrec.jit import kernel, scramble
from graphrec.models.batch import Batch
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import as_array, take


class Wide(nn.Module):
    """A weight for the candidate, for the mean of its history's items, and for each context token.

    With `buckets`, each pair of the candidate and one of the others has a weight too, by a hash.
    """

    def __init__(self, embedding: ItemEmbedding, buckets: int = 0) -> None:
        super().__init__()
        tokens = len(embedding.context.table) if embedding.context else 0
        self.items, self.buckets = embedding.num_embeddings, buckets
        self.weights = nn.Parameter(torch.zeros(buckets + 2 * self.items + tokens, 1))

    def forward(self, batch: Batch) -> Tensor:
        """[B, C] logits."""
        bags, (size, count) = batch.context, batch.candidates.shape
        candidates, history, owners = map(as_array, (batch.candidates, batch.history, batch.owners))
        # Even keys are items and odd ones tokens, so that new items move no pair's bucket.
        keys = np.concatenate([2 * history, 2 * as_array(bags.tokens) + 1])
        shares = np.concatenate(
            [1 / np.bincount(owners)[owners], as_array(bags.weights)], dtype="f4"
        )
        owners = np.concatenate([owners, as_array(bags.owners)])
        terms = _terms(candidates, keys, owners, shares, self.items, self.buckets)
        rows, slots, factors = (torch.from_numpy(each).to(self.weights.device) for each in terms)
        weights = take(self.weights, rows, sparse=True).view(-1) * factors
        sums = weights.new_zeros(size * (count + 1)).scatter_add(0, slots, weights).view(size, -1)
        return sums[:, :-1] + sums[:, -1:]


@kernel
def bucket_of(key: int, candidate: int, buckets: int) -> int:
    mixed = scramble((np.uint64(key) << np.uint64(32)) + np.uint64(candidate)) >> np.uint64(32)
    return int(mixed * np.uint64(buckets) >> np.uint64(32))


@kernel
def _terms(
    candidates: np.ndarray,
    keys: np.ndarray,
    owners: np.ndarray,
    shares: np.ndarray,
    items: int,
    buckets: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each term's weight, slot and factor. A history's last slot is for all its candidates."""
    size, count = candidates.shape
    room = size * count + len(keys) * (1 + count * (buckets > 0))
    rows, slots, factors = np.empty(room, np.int64), np.empty(room, np.int64), np.ones(room, "f4")
    used = 0
    for owner in range(size):
        for place, candidate in enumerate(candidates[owner]):
            rows[used], slots[used] = buckets + candidate, owner * (count + 1) + place
            used += candidate != UNKNOWN
    for entry, key in enumerate(keys):
        first, own = owners[entry] * (count + 1), buckets + items * (1 + key % 2) + key // 2
        rows[used], slots[used], factors[used] = own, first + count, shares[entry]
        used += 1
        for place in range(count * (buckets > 0)):
            candidate = candidates[owners[entry], place]
            rows[used], slots[used] = bucket_of(key, candidate, buckets), first + place
            factors[used] = shares[entry]
            used += candidate != UNKNOWN
    return rows[:used], slots[:used], factors[:used]
