"""The interface of every item embedding, and the plain table."""

from itertools import chain
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from graphrec.errors import GraphrecError
from graphrec.jit import zero_table
from graphrec.nn.layers.features import FeatureEncoder
from graphrec.nn.sparse import distinct, take, weighted_squares, weighted_sums, without

INITIAL_STD = 0.01
_MAX_PENDING_LOOKUPS = 64
ROWS_PER_CHUNK = 1 << 16


class Lookups:
    """Collects the item indices of several lookups, deduplicating them to bound its memory."""

    def __init__(self) -> None:
        self.parts: list[Tensor] = []

    def add(self, items: Tensor) -> None:
        self.parts.append(items)
        if len(self.parts) > _MAX_PENDING_LOOKUPS:
            self.parts = [self.merged()]

    def merged(self) -> Tensor:
        """Return the distinct items of all lookups. Each lookup must itself have no repeats."""
        return self.parts[0] if len(self.parts) == 1 else distinct(torch.cat(self.parts))[0]


class ItemEmbedding(nn.Module):
    """Maps item indices to vectors, like `nn.Embedding`, with a `penalty()` to add to the loss.

    A subclass implements `vectors`, and `penalised` if the penalty is on something other than those
    vectors.

    Args:
        num_embeddings: the number of items.
        embedding_dim: the width of a vector.
        l2: λ, the strength of the penalty.
        l2_scale: [items] factors on λ.
        padding_idx: an index whose vector is zero.
        sparse: whether `rows` gives sparse gradients, for `RowAdam` or `torch.optim.SparseAdam`.

    Attributes:
        context: the encoder of user and context features, if the model has any.
        per_item: maps the name of each tensor with a row for each item to how an update fills a new
            item's row: "mean", "zero", "residual" or "rebuilt". `graphrec.incremental.warm_start`
            defines them.

    Example:
        >>> class Table(ItemEmbedding):
        ...     per_item = {"free": "mean"}
        ...
        ...     def __init__(self, items, dim):
        ...         super().__init__(items, dim)
        ...         self.free = self.new_table(items)
        ...
        ...     def vectors(self, items):
        ...         return self.rows(self.free, items)
        >>> Table(100, 8)(torch.tensor([[3, 7]])).shape
        torch.Size([1, 2, 8])
    """

    per_item: ClassVar[dict[str, str]] = {"l2_scale": "rebuilt"}
    l2_scale: Tensor | None

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        l2: float = 0.0,
        l2_scale: Tensor | None = None,
        padding_idx: int | None = None,
        sparse: bool = False,
    ) -> None:
        super().__init__()
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise GraphrecError(f"padding_idx {padding_idx} is outside the {num_embeddings} items")
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.l2, self.sparse = l2, sparse
        self.register_buffer("l2_scale", self.per_item_tensor(l2_scale, "l2_scale"))
        self.context: FeatureEncoder | None = None
        self.looked_up = Lookups()

    def vectors(self, items: Tensor) -> Tensor:
        """Return the [n, dim] vectors of [n] distinct items."""
        raise NotImplementedError

    def penalised(self, items: Tensor) -> Tensor:
        """Return the [n, dim] rows that the penalty shrinks, for [n] distinct items."""
        return self.vectors(items)

    def forward(self, input: Tensor) -> Tensor:
        """Map [...] indices to [..., dim] vectors. Each distinct item is computed once."""
        vectors, items = self.look_up(input)
        if self.training and self.l2:
            self.looked_up.add(items)
        return vectors

    def look_up(self, input: Tensor) -> tuple[Tensor, Tensor]:
        """Return the [..., dim] vectors and the distinct items, recording none for `penalty()`."""
        if input.is_floating_point():
            raise TypeError(f"item indices must be integers, not {input.dtype}")
        indices, positions = input.reshape(-1).long(), None
        if self.padding_idx is not None:
            indices, positions = without(indices, self.padding_idx)
        items, inverse = distinct(indices)
        if positions is None:
            vectors = take(self.vectors(items), inverse)
        else:
            rows = self.vectors(items)
            ones = rows.new_ones(len(inverse))
            vectors = weighted_sums(rows, inverse, ones, positions, input.numel())
        return vectors.view(*input.shape, self.embedding_dim), items

    @property
    def trained_items(self) -> int:
        """The number of items with trained rows. They come first; the rest have only features."""
        return self.num_embeddings

    @property
    def weight(self) -> Tensor:
        """The whole table, differentiable."""
        return self(torch.arange(self.num_embeddings, device=self._device))

    @torch.no_grad()
    def table(self) -> Tensor:
        """The whole table as a constant, computed in bounded memory."""
        was_training = self.training
        self.eval()
        chunks = torch.arange(self.num_embeddings, device=self._device).split(ROWS_PER_CHUNK)
        table = torch.cat([self(chunk) for chunk in chunks])
        self.train(was_training)
        return table

    def freeze(self) -> nn.Embedding:
        """Return a frozen `nn.Embedding` with the same outputs as this has in eval mode."""
        return nn.Embedding.from_pretrained(self.table(), padding_idx=self.padding_idx)

    def penalty(self) -> Tensor:
        """λ × the mean ‖row‖² of the distinct rows looked up in training since the last call."""
        looked_up, self.looked_up = self.looked_up, Lookups()
        return self.penalty_on(looked_up)

    def penalty_on(self, looked_up: Lookups) -> Tensor:
        """Return the penalty on these lookups, leaving those that `penalty()` has recorded."""
        if not looked_up.parts:
            return torch.zeros((), device=self._device)
        items = looked_up.merged()
        rows = self.penalised(items)
        scales = rows.new_full((len(items),), self.l2 / max(len(items), 1))
        if self.l2_scale is not None:
            scales *= self.l2_scale.index_select(0, items)
        return weighted_squares(rows, scales)

    def per_item_tensor(self, factors: Any, name: str) -> Tensor | None:
        """Convert `factors` to an [items] float tensor, or raise an error about `name`."""
        factors = None if factors is None else torch.as_tensor(factors, dtype=torch.float32)
        if factors is not None and factors.shape != (self.num_embeddings,):
            raise GraphrecError(f"{name} needs one value for each of {self.num_embeddings} items")
        return factors

    def new_table(self, rows: int) -> nn.Parameter:
        """Return a [rows, dim] parameter of small random values, with a zero padding row."""
        table = torch.from_numpy(zero_table(rows, self.embedding_dim)).normal_(std=INITIAL_STD)
        if self.padding_idx is not None:
            table[self.padding_idx] = 0
        return nn.Parameter(table)

    def rows(self, table: Tensor, indices: Tensor) -> Tensor:
        """table[indices], with a sparse gradient if this embedding was asked for one."""
        return take(table, indices, self.sparse)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, l2={self.l2}"

    @property
    def _device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device


class PlainEmbedding(ItemEmbedding):
    """One free vector for each item."""

    per_item: ClassVar = {"free": "mean"}

    def __init__(self, num_embeddings: int, embedding_dim: int, **options: Any) -> None:
        super().__init__(num_embeddings, embedding_dim, **options)
        self.free = self.new_table(num_embeddings)

    def vectors(self, items: Tensor) -> Tensor:
        return self.rows(self.free, items)


class FineTunedEmbedding(ItemEmbedding):
    """Pretrained vectors plus a trained shift, which is what the penalty shrinks."""

    per_item: ClassVar = {"start": "mean", "shift": "zero"}
    start: Tensor

    def __init__(self, table: Tensor, **options: Any) -> None:
        super().__init__(*table.shape, **options)
        self.register_buffer("start", table)
        self.shift = nn.Parameter(torch.from_numpy(zero_table(*table.shape)))

    def vectors(self, items: Tensor) -> Tensor:
        return self.start.index_select(0, items) + self.penalised(items)

    def penalised(self, items: Tensor) -> Tensor:
        return self.rows(self.shift, items)


class FrozenEmbedding(ItemEmbedding):
    """A fixed [items, dim] table: frozen pretrained vectors, or a trained model's final ones."""

    per_item: ClassVar = {"fixed": "mean"}

    def __init__(self, table: Tensor) -> None:
        super().__init__(*table.shape)
        self.fixed = nn.Parameter(table, requires_grad=False)

    def vectors(self, items: Tensor) -> Tensor:
        return F.embedding(items, self.fixed)

    def forward(self, input: Tensor) -> Tensor:
        return self.vectors(input) if self.padding_idx is None else super().forward(input)
