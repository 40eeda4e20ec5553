"""The linear part of DeepFM and of Wide & Deep."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from graphrec.data.vocabulary import UNKNOWN
from graphrec.models.batch import Batch
from graphrec.nn.embedding import ItemEmbedding
from graphrec.nn.sparse import mean_weights, take

_BITS = 31


class Wide(nn.Module):
    """A linear model on ids: the candidate, the history's items (averaged) and context tokens.

    Args:
        embedding: gives the numbers of items and of context tokens. Its vectors are not used.
        buckets: if not 0, the cross of the candidate with each history item and token has a weight
            too, hashed into this many buckets.
    """

    per_item: ClassVar = {"of_candidates": "mean", "of_history": "mean"}
    item_codes: Tensor
    token_codes: Tensor

    def __init__(self, embedding: ItemEmbedding, buckets: int = 0) -> None:
        super().__init__()
        tokens = len(embedding.context.table) if embedding.context else 0
        self.of_candidates, self.of_history, self.of_tokens, self.of_pairs = (
            nn.Parameter(torch.zeros(size, 1))
            for size in (embedding.num_embeddings, embedding.num_embeddings, tokens, buckets)
        )
        # Random, and saved: an item keeps its pairs' buckets when an update renumbers it.
        self.register_buffer("item_codes", torch.from_numpy(_codes(0, embedding.num_embeddings, 2)))
        # The pairs of an item with no events share one bucket, and so read no other pair's weight.
        self.item_codes[embedding.trained_items :] = 0
        self.register_buffer("token_codes", torch.from_numpy(_codes(1, tokens)))

    def forward(self, batch: Batch) -> Tensor:
        """[B, C] logits."""
        bags, candidates, size = batch.context, batch.candidates.clamp(min=0), len(batch.candidates)
        owners, shares = batch.owners, mean_weights(batch.owners, size, self.of_pairs.dtype)
        shared, codes = _at(self.of_history, batch.history), self.item_codes[:, 0][batch.history]
        if len(self.of_tokens):
            owners, shares = torch.cat([owners, bags.owners]), torch.cat([shares, bags.weights])
            shared = torch.cat([shared, _at(self.of_tokens, bags.tokens)])
            codes = torch.cat([codes, self.token_codes[bags.tokens]])
        own = _at(self.of_candidates, candidates)
        if len(self.of_pairs):
            others = self.item_codes[:, 1][candidates].index_select(0, owners)
            crosses = _at(self.of_pairs, bucket_of(codes[:, None], others, len(self.of_pairs)))
            own = own.scatter_add(0, owners[:, None].expand_as(crosses), crosses * shares[:, None])
        shared = shares.new_zeros(size).scatter_add(0, owners, shared * shares)
        return own * (batch.candidates != UNKNOWN) + shared[:, None]

    def inherited(self, former: dict[str, np.ndarray], remap: Any) -> dict[str, Any]:
        """Return the tensors that an update cannot carry over by `per_item`: the hash codes.

        Old items keep their codes, and items that are trained for the first time get random ones.

        Args:
            former: this module's weights before the update, by name.
            remap: `remap.moved(table)` has each item's former row, or zeros if the item is new.
        """
        codes = remap.moved(former["item_codes"])
        needs_code = (codes == 0) & (self.item_codes.numpy(force=True) > 0)
        codes[needs_code] = _codes(codes.sum(), needs_code.sum())
        return {"item_codes": codes}


def bucket_of(left: Tensor, right: Tensor, buckets: int) -> Tensor:
    """Hash a pair of random codes to a bucket, by the middle bits of their product."""
    return (left * right // (1 << _BITS // 2)) % buckets


def _codes(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(1 << _BITS, size=shape)


def _at(weights: Tensor, rows: Tensor) -> Tensor:
    """Look up the scalar weights of an [n, 1] table, in the shape of `rows`."""
    return take(weights, rows.flatten(), sparse=True).view(rows.shape)
