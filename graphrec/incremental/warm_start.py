"""A network for today's items, started from the weights of the one before it."""

from typing import Any

import numpy as np
import torch
from torch import nn

from graphrec.errors import GraphrecError
from graphrec.incremental.id_remap import IdRemap
from graphrec.models.training_data import Earlier

Weights = dict[str, np.ndarray]


def warm_start(module: nn.Module, former: Weights, earlier: Earlier) -> None:
    """Fill a module's tensors, and those of its children, from the former weights.

    A module names the tensors that have a row for each item in `per_item`, and those follow their
    items. It returns any that need other care from `inherited(former, remap)`, and may have the
    last word in `settle(former, remap)`.
    """
    remap = earlier.remap
    special: dict[str, Any] = getattr(module, "inherited", lambda *_: {})(former, remap)
    for name, tensor in module.state_dict(keep_vars=True).items():
        if "." in name or (name in special and special[name] is None):
            continue
        values = special[name] if name in special else former[name]
        for each in (earlier.trained, remap) if name not in special else ():
            fits = (values.shape[:1], tensor.shape[:1]) == (
                (each.former_size,),
                (len(each.sources),),
            )
            if fits and _is_per_item(module, name, each):
                values = each.filled(values, tensor.numpy(force=True))
                break
        if values.shape != tensor.shape:
            raise GraphrecError(
                f"{type(module).__name__}.{name} cannot follow new items; train anew"
            )
        tensor.detach().copy_(torch.from_numpy(values))
    for name, child in module.named_children():
        own = {key.partition(".")[2]: w for key, w in former.items() if key.startswith(f"{name}.")}
        warm_start(child, own, earlier)
    if not earlier.renews:
        getattr(module, "settle", lambda *_: None)(former, remap)


def _is_per_item(module: nn.Module, name: str, remap: IdRemap) -> bool:
    """For a tensor that has as many rows as there are items, as a layer may by chance."""
    if name in getattr(module, "per_item", ()) or remap.former_size != len(remap.sources):
        return True
    # A plugin need not declare its own tables.
    is_library = type(module).__module__.startswith(("torch.", "torch_geometric.", "graphrec."))
    return isinstance(module, nn.Embedding) or not (is_library or "per_item" in vars(type(module)))
