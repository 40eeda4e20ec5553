"""The encoder that turns item, user and context features into vectors."""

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
    """A sparse [rows, tokens] matrix of features, as three [entries] tensors.

    Entry e gives row `owners[e]` the token `tokens[e]`, with the weight `weights[e]`.
    """

    owners: Tensor
    tokens: Tensor
    weights: Tensor

    @classmethod
    def of(cls, matrix: "Tokens | None", device: torch.device) -> "Bags":
        """Convert a CSR matrix of tokens. None gives no entries."""
        arrays = [np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32)]
        if matrix is not None:
            owners = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
            arrays = [owners, matrix.indices.astype(np.int64), matrix.data]
        return cls(*(torch.from_numpy(each).to(device) for each in arrays))


class FeatureEncoder(nn.Module):
    """Embeds each feature field as the weighted sum of its tokens' vectors.

    `sizes` is the number of tokens in each field. Vectors start at 0, so a token that is never
    trained adds nothing.
    """

    field_of: Tensor

    def __init__(self, sizes: Sequence[int], dim: int) -> None:
        super().__init__()
        self.fields = len(sizes)
        self.table = nn.Parameter(torch.from_numpy(zero_table(sum(sizes), dim)))
        self.register_buffer("field_of", torch.repeat_interleave(torch.tensor(sizes)))

    def forward(self, bags: Bags, rows: int) -> Tensor:
        """Return a vector for each field of each row, as [rows, fields, dim]."""
        slots = bags.owners * self.fields + self.field_of.index_select(0, bags.tokens)
        return self._sums(bags, slots, rows * self.fields).unflatten(0, (rows, self.fields))

    def pooled(self, bags: Bags, rows: int) -> Tensor:
        """Return the sum of each row's field vectors, as [rows, dim]."""
        return self._sums(bags, bags.owners, rows)

    def _sums(self, bags: Bags, slots: Tensor, size: int) -> Tensor:
        tokens, inverse = distinct(bags.tokens)
        vectors = take(self.table, tokens, sparse=True)
        return weighted_sums(vectors, inverse, bags.weights.to(vectors.dtype), slots, size)
