"""A network's weights as named arrays, and back."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from graphrec.nn.devices import pick_device
from graphrec.nn.embedding import FrozenEmbedding, ItemEmbedding
from graphrec.nn.layers.features import FeatureEncoder

Network = TypeVar("Network", bound=nn.Module)


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.numpy(force=True) for name, value in network.state_dict().items()}


def restored(build: Callable[[], Network], weights: dict[str, np.ndarray], device: str) -> Network:
    """Build a network and load its weights, in eval mode. torch's random state is unchanged."""
    with torch.random.fork_rng(devices=[]):
        network = build()
    network.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()}, assign=True)
    return network.to(pick_device(device)).eval()


def restore_network(
    vectors: np.ndarray,
    build: Callable[[ItemEmbedding], Network],
    weights: dict[str, np.ndarray],
    device: str,
) -> Network:
    """Restore a network on a `FrozenEmbedding` of the final [items, dim] `vectors`.

    The trained embedding's own weights are not needed, except for those of its context encoder.
    """
    kept = ("embedding.context.",)
    own = {n: w for n, w in weights.items() if n.startswith(kept) or not n.startswith("embedding.")}
    frozen = FrozenEmbedding(torch.from_numpy(vectors))
    if (field_of := own.get("embedding.context.field_of")) is not None:
        frozen.context = FeatureEncoder(np.bincount(field_of).tolist(), frozen.embedding_dim)
    return restored(lambda: build(frozen), own | {"embedding.fixed": vectors}, device)
