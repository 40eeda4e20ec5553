"""The module that stands where a model's `nn.Embedding` stood."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from graphrec.errors import GraphrecError
from graphrec.nn.embedding import ItemEmbedding

Reduction = Literal["mean", "sum"]


class AttachedEmbedding(nn.Module):
    """`items` answers for some `rows` of a table, and `others` for the rest, if there are any.

    The penalty joins the gradient in the backward pass, unless `penalty()` has taken it by then.
    This is no `nn.Embedding`, so that a model's initialisers and its L2 on tables pass it by.
    """

    def __init__(
        self, items: ItemEmbedding, table: nn.Embedding, rows: range, reduction: Reduction
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = table.weight.shape
        self.padding_idx, self.rows, self.reduction = table.padding_idx, rows, reduction
        if self.padding_idx is None and items.padding_idx is not None:
            self.padding_idx = rows.start + items.padding_idx
        self.items = items.to(table.weight)
        self.others = _without(table, rows) if len(rows) < len(table.weight) else None
        self.awaits_weights, self._batch_size = False, 1
        self.train(table.training)

    @torch.compiler.disable  # a lookup's shapes follow its values
    def forward(self, input: Tensor) -> Tensor:
        self._require_usable()
        device = input.device.type
        half = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.half
        if not self.items.owes_penalty:
            self._batch_size = len(input) if input.ndim else 1
        with torch.autocast(device, enabled=False):
            vectors = self._vectors(input)
        if not (vectors.requires_grad and self.items.owes_penalty):
            return vectors
        return _PayPenalty.apply(vectors, self, half, *self._trained())

    @property
    def weight(self) -> Tensor:
        """The whole table, differentiable."""
        return self(torch.arange(self.num_embeddings, device=next(self.parameters()).device))

    def penalty(self) -> Tensor:
        """The penalty on this step's lookups. Adding it to the loss is then up to the caller."""
        return self.items.penalty() * (self._batch_size if self.reduction == "sum" else 1)

    def freeze(self) -> nn.Embedding:
        """An ordinary table with the same outputs."""
        self._require_usable()
        table = self.items.table()
        if self.others is not None:
            others = self.others.weight.detach()
            table = torch.cat([others[: self.rows.start], table, others[self.rows.start :]])
        return nn.Embedding.from_pretrained(table, padding_idx=self.padding_idx)

    def spare_from_decay(self, optimiser: torch.optim.Optimizer) -> None:
        """Move the items' parameters out of any group that has weight decay."""
        ours = set(self.items.parameters())
        for group in list(optimiser.param_groups):
            moved = [each for each in group["params"] if each in ours]
            if moved and group.get("weight_decay"):
                group["params"] = [each for each in group["params"] if each not in ours]
                optimiser.param_groups.append(group | {"params": moved, "weight_decay": 0.0})

    def _vectors(self, input: Tensor) -> Tensor:
        if self.others is None:
            return self.items(input)
        flat, start, stop = input.flatten(), self.rows.start, self.rows.stop
        is_item = (flat >= start) & (flat < stop)
        vectors = self.others(torch.where(flat < stop, flat * ~is_item, flat - len(self.rows)))
        vectors = vectors.index_put((is_item,), self.items(flat[is_item] - start))
        return vectors.view(*input.shape, self.embedding_dim)

    def _trained(self) -> list[nn.Parameter]:
        return [each for each in self.items.parameters() if each.requires_grad]

    def _require_usable(self) -> None:
        if self.awaits_weights:
            raise GraphrecError("attach was given no events; give some, or load a state_dict")
        if getattr(self, "_is_replica", False):
            raise GraphrecError(
                "DataParallel would repeat the penalty; use DistributedDataParallel"
            )

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        self.awaits_weights &= not any(key.startswith(f"{prefix}items.") for key in state)
        super()._load_from_state_dict(state, prefix, *rest)


class _PayPenalty(torch.autograd.Function):
    """Passes vectors on. The first lookup that a backward pass reaches pays for all of them."""

    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, table: AttachedEmbedding, half: bool, *_: Tensor
    ) -> Tensor:
        ctx.table, ctx.half = table, half
        return vectors.detach()  # not a view, which a model could not change in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        parameters = ctx.table._trained()
        if not (parameters and ctx.table.items.owes_penalty):
            return grad, None, None, *[None] * len(parameters)
        if ctx.half:
            raise GraphrecError(
                "in float16 the loss is scaled, and the penalty must be scaled with it: "
                "add the attached table's penalty() to the loss"
            )
        with torch.enable_grad():
            penalty = ctx.table.penalty()
        if not penalty.requires_grad:
            return grad, None, None, *[None] * len(parameters)
        return grad, None, None, *torch.autograd.grad(penalty, parameters, allow_unused=True)


def _without(table: nn.Embedding, rows: range) -> nn.Embedding:
    weight, padding = table.weight.detach(), table.padding_idx
    if padding is not None and padding >= rows.start:
        padding = None if padding in rows else padding - len(rows)
    rest = torch.cat([weight[: rows.start], weight[rows.stop :]])
    frozen = not table.weight.requires_grad
    return nn.Embedding.from_pretrained(rest, frozen, padding, sparse=table.sparse)


def attached_in(model: nn.Module) -> list[AttachedEmbedding]:
    return [each for each in model.modules() if isinstance(each, AttachedEmbedding)]
