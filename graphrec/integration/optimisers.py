"""Making PyTorch's optimisers train attached tables, even if they were built before `attach`.

PyTorch keeps no list of its optimisers, but it calls global hooks around every step. The hooks here
put a table's parameters where the replaced weight was, and keep weight decay off them. They are
registered only while an attached table exists.
"""

import weakref
from collections.abc import Collection
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.hooks import RemovableHandle

Group = dict[str, Any]


class Table(Protocol):
    def before_step(self, optimiser: Optimizer) -> Collection[Tensor]:
        """Get ready for a step, and return the parameters that must not decay."""


_tables: list[weakref.ref[Table]] = []
_hooks: list[RemovableHandle] = []
# For each optimiser, the groups that are split for the step in progress, and their members before.
_splits: weakref.WeakKeyDictionary[Optimizer, list[tuple[Group, Group]]] = (
    weakref.WeakKeyDictionary()
)


def watch_steps(table: Table) -> None:
    """Call the table's `before_step` at each step of any optimiser, for as long as it lives."""
    _tables.append(weakref.ref(table, _forget))
    if not _hooks:
        _hooks.append(register_optimizer_step_pre_hook(_before_step))
        _hooks.append(register_optimizer_step_post_hook(_rejoin_groups))


def split_off_decay(
    parameters: Collection[Tensor], optimiser: Optimizer
) -> list[tuple[Group, Group]]:
    """Move the parameters out of each group that has weight decay, into a copy that has none.

    Returns each group that was split, with the members that it had.
    """
    spared, splits = set(map(id, parameters)), []
    for group in [each for each in optimiser.param_groups if each.get("weight_decay")]:
        moves = [id(each) in spared for each in group["params"]]
        if not any(moves):
            continue
        copy = group | {"weight_decay": 0.0}
        members = {key: group[key] for key in group.keys() & {"params", "param_names"}}
        for key, values in members.items():
            copy[key] = [each for each, moved in zip(values, moves, strict=True) if moved]
            group[key] = [each for each, moved in zip(values, moves, strict=True) if not moved]
        optimiser.param_groups.append(copy)
        splits.append((group, members))
    return splits


@torch.compiler.disable
def _before_step(optimiser: Optimizer, *_: Any) -> None:
    """Prepare each table for a step, and move its parameters to groups without weight decay.

    The split lasts for one step only, because schedulers and checkpoints count the groups.
    """
    _rejoin_groups(optimiser)  # the last step may have been interrupted
    tables = [table for each in _tables.copy() if (table := each()) is not None]
    spared = [parameter for table in tables for parameter in table.before_step(optimiser)]
    if splits := split_off_decay(spared, optimiser):
        if optimiser not in _splits:
            optimiser.register_state_dict_pre_hook(_rejoin_groups)
        _splits[optimiser] = splits


@torch.compiler.disable
def _rejoin_groups(optimiser: Optimizer, *_: Any) -> None:
    """Undo the splits that `_before_step` made in the optimiser's parameter groups."""
    splits = _splits.get(optimiser, [])
    while splits:
        group, members = splits.pop()
        group.update(members)
        optimiser.param_groups.pop()


def _forget(table: weakref.ref[Table]) -> None:
    """Drop a table that was garbage-collected, and remove the global hooks after the last one."""
    _tables.remove(table)
    while _hooks and not _tables:
        _hooks.pop().remove()


class ReplacedWeight:
    """The weight that `attach` replaced, which an optimiser built earlier still holds.

    Such an optimiser is first seen at its first step. Until then the weight's `grad` shares its
    memory with the new parameters' gradients, so that `zero_grad` and `GradScaler` reach them.
    The weight is held weakly: if no optimiser has it, it is freed at once.
    """

    def __init__(self, weight: Tensor | None, parameters: dict[str, nn.Parameter]) -> None:
        self._weight = None if weight is None else weakref.ref(weight)
        self._parameters, self._is_sharing = parameters, False
        trained = [each for each in parameters.values() if each.requires_grad]
        self._hooks = [each.register_hook(_weakly(self._before_gradient)) for each in trained]

    def __reduce__(self) -> tuple[Any, ...]:
        """An optimiser that is copied along with the model holds the same copy of the weight."""
        return ReplacedWeight, (self.weight, self._parameters)

    @property
    def weight(self) -> Tensor | None:
        return None if self._weight is None else self._weight()

    def swap_in(self, optimiser: Optimizer) -> None:
        """Put the new parameters in the weight's place, if the optimiser holds it."""
        if (weight := self.weight) is None:
            self._stop_sharing()
            return
        for group in optimiser.param_groups:
            for index in [n for n, each in enumerate(group["params"]) if each is weight][:1]:
                self.follow_zero_grad()
                group["params"][index : index + 1] = self._parameters.values()
                group.get("param_names", [])[index : index + 1] = self._parameters
                optimiser.state.pop(weight, None)
        ours = set(map(id, self._parameters.values()))
        if any(id(each) in ours for group in optimiser.param_groups for each in group["params"]):
            self._stop_sharing()

    def follow_zero_grad(self) -> None:
        """Drop the new parameters' gradients if an optimiser has dropped the weight's."""
        if self._is_sharing and (weight := self.weight) is not None and weight.grad is None:
            self._is_sharing = False
            for parameter in self._parameters.values():
                parameter.grad = None

    def _before_gradient(self) -> None:
        self.follow_zero_grad()
        # Queued twice, to come after DistributedDataParallel has averaged the gradients.
        after_backward = torch.autograd.Variable._execution_engine.queue_callback
        after_backward(lambda: after_backward(self._share_gradients))

    @torch.no_grad()
    def _share_gradients(self) -> None:
        """Make the parameters' gradients views of one buffer, which becomes the weight's `grad`."""
        grads = {each: each.grad for each in self._parameters.values() if each.grad is not None}
        if (weight := self.weight) is None or not grads:
            return
        values = [grad._values() if grad.is_sparse else grad for grad in grads.values()]
        shared = torch.cat([each.flatten() for each in values])
        parts = shared.split([each.numel() for each in values])
        for (parameter, grad), own, part in zip(grads.items(), values, parts, strict=True):
            view = part.view(own.shape)
            if grad.is_sparse:
                view = torch.sparse_coo_tensor(
                    grad._indices(), view, grad.shape, check_invariants=False
                )
            parameter.grad = view
        # PyTorch compares a gradient's shape with its tensor's only when it is assigned.
        data, weight.grad, weight.data = weight.data, None, shared
        weight.grad, weight.data = shared, data
        self._is_sharing = True

    def _stop_sharing(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        if self._is_sharing and (weight := self.weight) is not None:
            weight.grad = None
        self._is_sharing = False


def _weakly(method: Any) -> Any:
    """Wrap a method as a tensor hook that does not keep its object, and so the tensor, alive."""
    reference = weakref.WeakMethod(method)

    @torch.utils.hooks.unserializable_hook
    def hook(_: Tensor) -> None:
        if (bound := reference()) is not None:
            bound()

    return hook
