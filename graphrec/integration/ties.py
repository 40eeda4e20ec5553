"""Keeping modules that shared a table's weight tied to the table that replaces it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from torch import nn


def tie(module: Any, name: str, table: nn.Module) -> None:
    """Make a parameter, such as an output layer's weight, read the table's computed weight."""
    base, names = getattr(module, "_ties", (module.__class__, ()))
    delattr(module, name)
    module.add_module(f"{name}_table", table)
    module.__class__ = _tied_class(base, (*names, name))


def untie(module: Any, frozen: Mapping[Any, nn.Embedding]) -> None:
    """Undo `tie`, if the module is tied: each parameter becomes its frozen table's weight."""
    if ties := getattr(type(module), "_ties", None):
        module.__class__, names = ties
        for name in names:
            setattr(module, name, frozen[getattr(module, f"{name}_table")].weight)
            delattr(module, f"{name}_table")


@cache
def _tied_class(base: type, names: tuple[str, ...]) -> type:
    """Make a subclass of `base` in which each of `names` is a property for a table's weight.

    Unlike with torch's parametrizations, its instances can be pickled and untied one by one.
    """

    def reader(name: str) -> property:
        return property(lambda module: getattr(module, f"{name}_table").weight)

    def reduce(module: nn.Module, _: int) -> tuple[Any, ...]:
        return _new_tied, (base, names), module.__getstate__()

    members = {"_ties": (base, names), "__reduce_ex__": reduce}
    return type(base.__name__, (base,), members | {name: reader(name) for name in names})


def _new_tied(base: type, names: tuple[str, ...]) -> Any:
    return object.__new__(_tied_class(base, names))
