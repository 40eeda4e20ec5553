"""The module that `attach` puts in place of a model's `nn.Embedding`."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from graphrec.errors import GraphrecError
from graphrec.integration.optimisers import ReplacedWeight, split_off_decay, watch_steps
from graphrec.nn.embedding import ItemEmbedding, Lookups

Reduction = Literal["mean", "sum"]
Source = Literal["table", "loss"]

_NO_PASS = -1
_backward_pass = torch._C._current_graph_task_id
_fills_grads = torch.autograd._is_checkpoint_valid  # false in torch.autograd.grad


@dataclass
class _PendingPenalty:
    """The lookups made between two backward passes, which the L2 penalty is computed on.

    A backward pass must add the penalty once, however many of the lookups it reaches. `applied_in`
    is the id of the last pass that added it.
    """

    lookups: Lookups = field(default_factory=Lookups)
    batch_size: int = 1
    applied_in: int | None = None

    def claim(self, backward_pass: int) -> bool:
        """Record that this pass adds the penalty. Returns False if it has done so already."""
        is_first, self.applied_in = self.applied_in != backward_pass, backward_pass
        return is_first


class AttachedEmbedding(nn.Module):
    """A drop-in replacement for an `nn.Embedding`, backed by a graphrec embedding.

    `items` gives the vectors of the table's `rows`, and the plain table `others` those of any
    remaining rows. The gradient of the embedding's L2 penalty is added automatically in the
    backward pass, unless the loss includes `penalty()`.

    The class does not inherit from `nn.Embedding`, so that a model's weight initialisers and its
    own L2 on tables skip it.
    """

    num_embeddings: int
    embedding_dim: int
    kind: Tensor
    _applied_by: Source | None = None  # what added the last penalty since an optimiser step

    def __init__(
        self,
        items: ItemEmbedding,
        table: nn.Embedding,
        path: str,
        rows: range,
        reduction: Reduction,
    ) -> None:
        super().__init__()
        vars(self).update(vars(table) | vars(self))  # keep attributes that the model set on it
        self.padding_idx, self.rows, self.reduction = table.padding_idx, rows, reduction
        if self.padding_idx is None and items.padding_idx is not None:
            self.padding_idx = rows.start + items.padding_idx
        self.items = items.to(table.weight)
        self.others = _without(table, rows) if len(rows) < len(table.weight) else None
        self.awaits_weights, self._pending = False, _PendingPenalty()
        kind = f"{type(getattr(items, 'central', items)).__name__} with padding {self.padding_idx}"
        self.register_buffer("kind", table.weight.new_tensor([*kind.encode()], dtype=torch.uint8))
        self.train(table.training)
        self._replaced = ReplacedWeight(table.weight, dict(self.named_parameters(path)))
        watch_steps(self)

    def forward(self, input: Tensor) -> Tensor:
        return self._look_up(input, len(input) if input.ndim else 1)

    @property
    def weight(self) -> Tensor:
        """The whole [num_embeddings, dim] table, computed on each access and differentiable."""
        return self._look_up(torch.arange(self.num_embeddings, device=self.kind.device), None)

    @torch.compiler.disable
    def penalty(self) -> Tensor:
        """Return the scalar penalty on this step's lookups.

        Adding it to the loss turns off the automatic penalty for that backward pass.
        """
        pending = self._pending
        if (penalty := self._penalty_of(pending)).requires_grad:
            penalty.register_hook(lambda grad: grad * self._adds(pending, _backward_pass(), "loss"))
        return penalty

    def freeze(self) -> nn.Embedding:
        """Return a frozen `nn.Embedding` with the same outputs."""
        self._require_usable()
        table = self.items.table()
        if self.others is not None:
            others = self.others.weight.detach()
            table = torch.cat([others[: self.rows.start], table, others[self.rows.start :]])
        return nn.Embedding.from_pretrained(table, padding_idx=self.padding_idx)

    def spare_from_decay(self, optimiser: Optimizer) -> None:
        """Give an optimiser this table's parameters now, in a group without weight decay.

        Every step does the same by itself. Call this to load the state of an optimiser that was
        built before `attach`, and call it in the run that saves that state too.
        """
        self._replaced.swap_in(optimiser)
        # This key means that a scheduler is attached, and a new group would break it.
        if not any("initial_lr" in group for group in optimiser.param_groups):
            split_off_decay(list(self.items.parameters()), optimiser)

    def before_step(self, optimiser: Optimizer) -> list[nn.Parameter]:
        """Called before any optimiser's step. Returns the parameters that must not decay."""
        self._replaced.swap_in(optimiser)
        self._applied_by = None
        return list(self.items.parameters())

    @torch.compiler.disable  # the shapes in a lookup depend on the indices
    def _look_up(self, input: Tensor, batch_size: int | None) -> Tensor:
        """Return [..., dim] vectors, and in training record the lookup for the penalty."""
        self._require_usable()
        device = input.device.type
        half = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.half
        with torch.autocast(device, enabled=False):
            vectors, items = self._vectors(input)
        # Some hosts train in eval mode, and a checkpointed segment first runs without gradients.
        if not (self.items.l2 and self._trained() and (self.training or vectors.requires_grad)):
            return vectors
        if (recomputing_for := _backward_pass()) == _NO_PASS:
            self._pending = self._pending if self._pending.applied_in is None else _PendingPenalty()
            self._pending.lookups.add(items)
        if not vectors.requires_grad:
            return vectors
        self._pending.batch_size = batch_size or self._pending.batch_size
        return _AddPenaltyGradient.apply(vectors, self, half, recomputing_for, *self._trained())

    def _vectors(self, input: Tensor) -> tuple[Tensor, Tensor]:
        """Return the [..., dim] vectors, and the looked-up items that the penalty covers."""
        if self.others is None:
            return self.items.look_up(input)
        flat, start, stop = input.flatten(), self.rows.start, self.rows.stop
        is_item = (flat >= start) & (flat < stop)
        rest = self.others(torch.where(flat < stop, flat * ~is_item, flat - len(self.rows)))
        found, items = self.items.look_up(flat[is_item] - start)
        return rest.index_put((is_item,), found).view(*input.shape, self.embedding_dim), items

    def _adds(self, pending: _PendingPenalty, backward_pass: int, source: Source) -> bool:
        """Return whether the caller should add the penalty: only a pass's first caller does.

        With a mean loss, accumulating gradients over several passes is an error unless every loss
        includes `penalty()`, because the automatic penalty cannot be scaled to match.
        """
        if not pending.claim(backward_pass):
            return False
        # Summed losses add up as they are. Means may or may not have been divided by their number.
        if self.reduction == "mean" and _fills_grads():
            if self._applied_by and "table" in (self._applied_by, source) and self._has_gradient():
                raise GraphrecError(
                    "gradients are accumulating, and the penalty must be scaled like each loss: "
                    "add the attached table's penalty() to the loss, before any division"
                )
            self._applied_by = source
        return True

    def _has_gradient(self) -> bool:
        self._replaced.follow_zero_grad()
        grads = [each.grad for each in self._trained() if each.grad is not None]
        return any((grad._values() if grad.is_sparse else grad).any() for grad in grads)

    def _penalty_of(self, pending: _PendingPenalty) -> Tensor:
        """Compute the penalty on the pending lookups, times the batch size for a summed loss."""
        scale = pending.batch_size if self.reduction == "sum" else 1
        return self.items.penalty_on(pending.lookups) * scale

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
        if (saved := state.get(f"{prefix}kind")) is not None:
            if not self.kind.is_meta and saved.tolist() != self.kind.tolist():
                theirs, ours = (bytes(each.byte().tolist()).decode() for each in (saved, self.kind))
                raise GraphrecError(f"the saved table is {theirs}, and the attached one {ours}")
            self.awaits_weights = False
        super()._load_from_state_dict(state, prefix, *rest)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_pending": _PendingPenalty(), "_applied_by": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        watch_steps(self)


class _AddPenaltyGradient(torch.autograd.Function):
    """The identity on vectors, whose backward pass also adds the penalty's gradient.

    The first lookup that a backward pass reaches adds the gradient for all pending lookups. `outer`
    is the id of the pass that is recomputing a checkpointed segment, or `_NO_PASS`.
    """

    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, table: AttachedEmbedding, half: bool, outer: int, *_: Tensor
    ) -> Tensor:
        ctx.table, ctx.pending, ctx.half, ctx.outer = table, table._pending, half, outer
        return vectors.detach()  # not a view, which a model could not change in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        parameters, passed_on = ctx.table._trained(), (grad, None, None, None)
        backward_pass = _backward_pass() if ctx.outer == _NO_PASS else ctx.outer
        if ctx.table._adds(ctx.pending, backward_pass, "table"):
            if ctx.half:
                raise GraphrecError(
                    "in float16 the loss is scaled, and the penalty must be scaled with it: "
                    "add the attached table's penalty() to the loss"
                )
            with torch.enable_grad():
                penalty = ctx.table._penalty_of(ctx.pending)
            if penalty.requires_grad:
                return *passed_on, *torch.autograd.grad(penalty, parameters, allow_unused=True)
        return *passed_on, *[None] * len(parameters)


def _without(table: nn.Embedding, rows: range) -> nn.Embedding:
    """Copy the table without `rows`, moving its padding index to match."""
    weight, padding = table.weight.detach(), table.padding_idx
    if padding is not None and padding >= rows.start:
        padding = None if padding in rows else padding - len(rows)
    rest = torch.cat([weight[: rows.start], weight[rows.stop :]])
    frozen = not table.weight.requires_grad
    return nn.Embedding.from_pretrained(rest, frozen, padding, sparse=table.sparse)


def attached_in(model: nn.Module) -> list[AttachedEmbedding]:
    """Return every attached table in the model."""
    return [each for each in model.modules() if isinstance(each, AttachedEmbedding)]
