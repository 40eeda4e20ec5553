"""Starting a network for today's items from the weights of the one before it.

In `per_item`, a module names its tensors with a row for each item, and what a new item gets:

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
    """Fill the tensors of a module and of its children from the `former` weights.

    `remaps` are of the items that have rows of their own, and of all items. A module with any other
    layout returns its tensors from `inherited(former, remap)`, where None leaves one as it is.
    """
    remap, kinds = remaps[1], dict[str, str]()
    for base in reversed(type(module).__mro__):
        kinds |= vars(base).get("per_item", {})
    special: dict[str, Any] = getattr(module, "inherited", lambda *_: {})(former, remap)
    for name, tensor in module.state_dict(keep_vars=True).items():
        if "." in name or kinds.get(name) == "rebuilt" or special.get(name, tensor) is None:
            continue
        values = special[name] if name in special else former[name]
        if name not in special and (
            name in kinds or _is_undeclared_table(module, values, tensor, remaps)
        ):
            size = getattr(module, "num_embeddings", len(tensor)) if name in kinds else len(tensor)
            values = _following_items(values, tensor, size, remap, kinds.get(name, "mean"))
        if values.shape != tensor.shape:
            raise GraphrecError(
                f"{type(module).__name__}.{name} cannot follow new items; train anew"
            )
        tensor.detach().copy_(torch.from_numpy(values))
    for name, child in module.named_children():
        warm_start(child, under(name, former), remaps, keep_vectors)
    for name in (name for name, kind in kinds.items() if kind == "residual" and keep_vectors):
        residual = getattr(module, name)
        _shift(module, residual, former, remap.within(len(former[name]), len(residual)))


def _following_items(
    former: np.ndarray, tensor: Tensor, size: int, remap: IdRemap, kind: str
) -> np.ndarray:
    """Rows beyond the first `size`, such as those of domains, stay behind the items'."""
    former_size = len(former) - (len(tensor) - size)
    remap, fresh = remap.within(former_size, size), tensor.numpy(force=True)[:size]
    rows = remap.filled(former, fresh) if kind == "mean" else remap.moved(former)
    return np.concatenate([rows, former[former_size:]]) if size < len(tensor) else rows


def _is_undeclared_table(
    module: nn.Module, former: np.ndarray, tensor: Tensor, remaps: tuple[IdRemap, IdRemap]
) -> bool:
    """A plugin need not declare its tables, but a layer can match the catalogue by chance."""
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
        earlier = torch.from_numpy(remap.sources[items.numpy()]).to(residual.device)
        items = items.to(residual.device)
        residual[items] += functional_call(embedding, state, earlier) - embedding(items)
    embedding.train(was_training)
