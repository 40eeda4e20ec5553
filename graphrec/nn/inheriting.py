"""A network for today's items, started from the weights of the one before it."""

from typing import Any

import numpy as np
import torch
from torch import nn

from graphrec.errors import GraphrecError
from graphrec.graph.training_data import Earlier

Weights = dict[str, np.ndarray]


def inherit(module: nn.Module, former: Weights, earlier: Earlier) -> None:
    """A tensor with a row for each item, or each trained one, follows its items.

    A module whose tensors need other care returns them from `inherited(former, lineage)`, and may
    have the last word in `settle(former, lineage)`.
    """
    lineage, trained = earlier.lineage, earlier.trained
    special: dict[str, Any] = getattr(module, "inherited", lambda *_: {})(former, lineage)
    for name, tensor in module.state_dict(keep_vars=True).items():
        if "." in name or (name in special and special[name] is None):
            continue
        values = special[name] if name in special else former[name]
        for each in () if name in special else (trained, lineage):
            if (values.shape[:1], tensor.shape[:1]) == ((each.former_size,), (len(each.sources),)):
                values = each.filled(values, tensor.numpy(force=True))
                break
        if values.shape != tensor.shape:
            raise GraphrecError(
                f"{type(module).__name__}.{name} cannot follow new items; train anew"
            )
        tensor.detach().copy_(torch.from_numpy(values))
    for name, child in module.named_children():
        own = {key.partition(".")[2]: w for key, w in former.items() if key.startswith(f"{name}.")}
        inherit(child, own, earlier)
    if not earlier.renews:
        getattr(module, "settle", lambda *_: None)(former, lineage)
