"""What else held a table's weight: tied modules, optimisers and their schedulers."""

import gc
from collections.abc import Mapping
from functools import cache
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

_PER_GROUP = ("base_lrs", "lr_lambdas", "min_lrs", "max_lrs", "base_momentums", "max_momentums")


def tie(module: Any, name: str, table: nn.Module) -> None:
    """Make a parameter, such as an output layer's weight, read the table's computed weight."""
    base, names = getattr(module, "_ties", (module.__class__, ()))
    delattr(module, name)
    module.add_module(f"{name}_table", table)
    module.__class__ = _tied_class(base, (*names, name))


def untie(module: Any, frozen: Mapping[Any, nn.Embedding]) -> None:
    if ties := getattr(type(module), "_ties", None):
        module.__class__, names = ties
        for name in names:
            setattr(module, name, frozen[getattr(module, f"{name}_table")].weight)
            delattr(module, f"{name}_table")


def swap_in_optimisers(weight: Tensor, table: Any, path: str) -> None:
    """One that was built earlier would go on with the old weight, and never train the new."""
    names, parameters = zip(*table.named_parameters(path), strict=True)
    for optimiser in (each for each in _alive(Optimizer) if hasattr(each, "param_groups")):
        for group in optimiser.param_groups:
            for place in [n for n, each in enumerate(group["params"]) if each is weight][:1]:
                group["params"][place : place + 1] = parameters
                group.get("param_names", [])[place : place + 1] = names
                optimiser.state.pop(weight, None)
        table.spare_from_decay(optimiser)


def spare_from_decay(parameters: set[nn.Parameter], optimiser: Optimizer) -> None:
    """Move them out of any group that has weight decay, into a twin that has none."""
    for number, group in enumerate(list(optimiser.param_groups)):
        moves = [each in parameters for each in group["params"]]
        if not (any(moves) and group.get("weight_decay")):
            continue
        twin = group | {"weight_decay": 0.0}
        for key in group.keys() & {"params", "param_names"}:
            twin[key] = [each for each, moved in zip(group[key], moves, strict=True) if moved]
            group[key] = [each for each, moved in zip(group[key], moves, strict=True) if not moved]
        optimiser.param_groups.append(twin)
        for scheduler in _alive(LRScheduler):
            if getattr(scheduler, "optimizer", None) is optimiser:
                for values in filter(None, map(vars(scheduler).get, _PER_GROUP)):
                    values.append(values[number])


def _alive(kind: type) -> list[Any]:
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


@cache
def _tied_class(base: type, names: tuple[str, ...]) -> type:
    """Unlike torch's parametrizations, its instances can be pickled and untied one by one."""

    def reader(name: str) -> property:
        return property(lambda module: getattr(module, f"{name}_table").weight)

    def reduce(module: nn.Module, _: int) -> tuple[Any, ...]:
        return _new_tied, (base, names), module.__getstate__()

    members = {"_ties": (base, names), "__reduce_ex__": reduce}
    return type(base.__name__, (base,), members | {name: reader(name) for name in names})


def _new_tied(base: type, names: tuple[str, ...]) -> Any:
    return object.__new__(_tied_class(base, names))
