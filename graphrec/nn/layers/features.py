"""The one encoder of features, for items, users and occasions alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from graphrec.jit import zero_table
from graphrec.nn.sparse import distinct, take, weighted_sums

if TYPE_CHECKING:
    from graphrec.data.features.fields import Tokens


@dataclass(frozen=True, eq=False)
class Bags:
    """Entry e gives row `owners[e]` the token `tokens[e]`, with `weights[e]`."""

    owners: Tensor
    tokens: Tensor
    weights: Tensor

    @classmethod
    def of(cls, matrix: "Tokens | None", device: torch.device) -> "Bags":
        arrays = [np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32)]
        if matrix is not None:
            owners = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
            arrays = [owners, matrix.indices.astype(np.int64), matrix.data]
        return cls(*(torch.from_numpy(each).to(device) for each in arrays))


class FeatureEncoder(nn.Module):
    """A field's vector is the weighted sum of its tokens'. One that is never trained stays 0."""

    field_of: Tensor

    def __init__(self, sizes: Sequence[int], dim: int) -> None:
        super().__init__()
        self.fields = len(sizes)
        self.table = nn.Parameter(torch.from_numpy(zero_table(sum(sizes), dim)))
        self.register_buffer("field_of", torch.repeat_interleave(torch.tensor(sizes)))

    def forward(self, bags: Bags, rows: int) -> Tensor:
        """[rows, fields, dim]."""
        slots = bags.owners * self.fields + self.field_of.index_select(0, bags.tokens)
        return self._sums(bags, slots, rows * self.fields).unflatten(0, (rows, self.fields))

    def pooled(self, bags: Bags, rows: int) -> Tensor:
        """[rows, dim]: all fields together."""
        return self._sums(bags, bags.owners, rows)

    def _sums(self, bags: Bags, slots: Tensor, size: int) -> Tensor:
        tokens, places = distinct(bags.tokens)
        vectors = take(self.table, tokens, sparse=True)
        return weighted_sums(vectors, places, bags.weights.to(vectors.dtype), slots, size)
