"""The part of a graph that one batch needs."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from graphrec.data.ragged import Ragged
from graphrec.nn.sparse import distinct


class Adjacency(nn.Module):
    """A graph held in buffers, so that it moves and saves with its model."""

    per_item: ClassVar = dict.fromkeys(("offsets", "neighbours", "weights"), "rebuilt")
    offsets: Tensor
    neighbours: Tensor
    weights: Tensor

    def __init__(self, neighbours: Ragged, weights: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.tensor(neighbours.offsets, dtype=torch.int64))
        self.register_buffer("neighbours", torch.tensor(neighbours.values, dtype=torch.int32))
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))
        self.register_load_state_dict_pre_hook(_resize)

    def forward(self, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The edges into distinct `items`, as (nodes, edge_index, edge_weight).

        `edge_index` points into `nodes`, which begins with `items`, as PyG's layers expect.
        """
        targets, neighbours, weights = self.edges(items)
        nodes, inverse = distinct(torch.cat([items, neighbours]))
        return nodes, torch.stack([inverse[len(items) :], targets]), weights

    def edges(self, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return three [edges] tensors: each edge's position in `items`, neighbour and weight."""
        ends = self.offsets.index_select(0, items + 1)
        degrees = ends - self.offsets.index_select(0, items)
        targets = torch.repeat_interleave(degrees)
        edges = (ends - degrees.cumsum(0)).index_select(0, targets)
        edges += torch.arange(len(edges), device=edges.device)
        neighbours = self.neighbours.index_select(0, edges).long()
        return targets, neighbours, self.weights.index_select(0, edges)


def _resize(adjacency: Adjacency, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Resize the buffers before loading, since a saved graph may be of any size."""
    for name in ("offsets", "neighbours", "weights"):
        if (saved := state.get(prefix + name)) is not None:
            setattr(adjacency, name, getattr(adjacency, name).new_empty(saved.shape))
