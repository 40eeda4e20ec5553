"""Initialising the network for an updated catalogue from the previous network's weights.

A module's `per_item` maps each of its tensors that has a row per item to what a new item gets:

    "mean"      the mean of its neighbours' rows
    "zero"      zeros
    "residual"  zeros, while old rows shift so that old items keep their vectors
    "rebuilt"   nothing is carried over, since the tensor was just made from the log
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError
from graphrec.incremental.id_remap import IdRemap
from graphrec.nn.embedding import ROWS_PER_CHUNK
from graphrec.recall.arrays import Arrays, under


def warm_start(
    module: nn.Module, former: Arrays, remaps: tuple[IdRemap, IdRemap], keep_vectors: bool
) -> None:
    """Fill the tensors of a module and of its children, in place, from the `former` weights.

    `remaps` holds the remap of the items that have their own rows, and then that of all items. With
    `keep_vectors`, residuals are shifted so that old items' vectors do not change.

    A module whose tensors have another layout defines `inherited(former, remap)`, which returns
    their values by name. A value of None leaves that tensor as it is.
    """
    remap, kinds = remaps[1], dict[str, str]()
    for base in reversed(type(module).__mro__):
        kinds |= vars(base).get("per_item", {})
    custom: dict[str, Any] = getattr(module, "inherited", lambda *_: {})(former, remap)
    for name, tensor in module.state_dict(keep_vars=True).items():
        if "." in name or kinds.get(name) == "rebuilt" or custom.get(name, tensor) is None:
            continue
        values = custom[name] if name in custom else former[name]
        if name not in custom and (
            name in kinds or _is_undeclared_table(module, values, tensor, remaps)
        ):
            size = getattr(module, "num_embeddings", len(tensor)) if name in kinds else len(tensor)
            values = _remapped_table(values, tensor, size, remap, kinds.get(name, "mean"))
        if values.shape != tensor.shape:
            owner = type(module).__name__
            raise GraphrecError(f"{owner}.{name} cannot follow new items; train anew")
        tensor.detach().copy_(torch.from_numpy(values))
    for name, child in module.named_children():
        warm_start(child, under(name, former), remaps, keep_vectors)
    for name in (name for name, kind in kinds.items() if kind == "residual" and keep_vectors):
        residual = getattr(module, name)
        _shift(module, residual, former, remap.within(len(former[name]), len(residual)))


def _remapped_table(
    former: np.ndarray, tensor: Tensor, size: int, remap: IdRemap, kind: str
) -> np.ndarray:
    """Return the values for `tensor`: the `former` table's rows, moved to the new item indices.

    Only the first `size` rows are items. Any others, such as those of domains, stay at the end.
    """
    former_size = len(former) - (len(tensor) - size)
    remap, fresh = remap.within(former_size, size), tensor.numpy(force=True)[:size]
    rows = remap.filled(former, fresh) if kind == "mean" else remap.moved(former)
    return np.concatenate([rows, former[former_size:]]) if size < len(tensor) else rows


def _is_undeclared_table(
    module: nn.Module, former: np.ndarray, tensor: Tensor, remaps: tuple[IdRemap, IdRemap]
) -> bool:
    """Guess whether a tensor that `per_item` does not list has a row for each item.

    A plugin need not declare its tables, but a layer's size can equal the catalogue's by chance. So
    if the size did not change, the tensor counts only in an `nn.Embedding`, or in a plugin's module
    that has no `per_item`.
    """
    sizes = (former.shape[:1], tensor.shape[:1])
    if not any(sizes == ((each.former_size,), (len(each.sources),)) for each in remaps):
        return False
    is_library = type(module).__module__.startswith(("torch.", "torch_geometric.", "graphrec."))
    is_declared = is_library or "per_item" in vars(type(module))
    return sizes[0] != sizes[1] or isinstance(module, nn.Embedding) or not is_declared


@torch.no_grad()
def _shift(embedding: nn.Module, residual: Tensor, former: Arrays, remap: IdRemap) -> None:
    """Move the residuals so that old items keep their vectors under their new neighbours."""
    state = {name: torch.from_numpy(each).to(residual.device) for name, each in former.items()}
    was_training, _ = embedding.training, embedding.eval()
    for items in torch.from_numpy(np.flatnonzero(remap.sources != UNKNOWN)).split(ROWS_PER_CHUNK):
        old_indices = torch.from_numpy(remap.sources[items.numpy()]).to(residual.device)
        items = items.to(residual.device)
        residual[items] += functional_call(embedding, state, old_indices) - embedding(items)
    embedding.train(was_training)
