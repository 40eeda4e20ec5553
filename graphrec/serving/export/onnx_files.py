"""Exporting a trained ranker or user tower to ONNX, wrapped to take padded inputs.

graphrec's networks take a batch's histories concatenated into one flat tensor. In the export each
history fills a row of fixed width, and the padding is assigned to one extra row of the batch, whose
results are dropped.
"""

import logging
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import onnxscript  # noqa: F401 (torch would miss it only after tracing)
import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional as F

from graphrec.data.vocabulary import UNKNOWN
from graphrec.errors import GraphrecError
from graphrec.models.batch import Batch
from graphrec.models.encoder import Encoder, Lookback, NearestItems
from graphrec.models.ranker import Ranker
from graphrec.models.shortlist import Shortlisted
from graphrec.nn.layers.features import Bags
from graphrec.recall.retriever import Retriever

MOST_BYTES_INSIDE = 1_500_000_000  # protobuf stops at 2 GB


class _Input(NamedTuple):
    """An ONNX input: the name of its second axis, that axis's size in tracing, and its dtype."""

    axis: str
    example: int
    type: torch.dtype = torch.int64


_INPUTS = {
    "history": _Input("events", 5),
    "candidates": _Input("count", 6),
    "tokens": _Input("features", 7),
    "weights": _Input("features", 7, torch.float32),
}


class PaddedRanker(nn.Module):
    """Maps [B, events] histories and [B, C] candidates to the [B, C] sigmoids of the logits."""

    inputs, output = ("history", "candidates"), "scores"

    def __init__(self, ranker: Ranker) -> None:
        super().__init__()
        self.network = ranker

    def forward(self, history: Tensor, candidates: Tensor, *context: Tensor) -> Tensor:
        items, owners = _flatten_histories(history, self.network.max_history)
        batch = Batch(items, owners, F.pad(candidates, (0, 0, 0, 1)), _bags(history, *context))
        return self.network(batch)[:-1].sigmoid()


class PaddedTower(nn.Module):
    """Maps [B, events] histories to [B, dim] user vectors. An empty history gives zeros."""

    inputs, output = ("history",), "user"

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.network = encoder

    def forward(self, history: Tensor, *context: Tensor) -> Tensor:
        encoder, width = self.network, self.network.max_history
        items, owners = _flatten_histories(history, width)
        present = (owners != history.shape[0]).view(-1, width)
        users = F.normalize(encoder.encode(encoder.embedding(items), _lookback(present, True)))
        users = encoder.add_context(users[:, None], _bags(history, *context))[:, 0]
        return torch.where(present[:, -1:], users, 0)[:-1]


def write_onnx(model: Retriever, path: Path) -> None:
    """Trace the model's network with dynamic axes, and save it. Large weights go beside `path`."""
    padded = _padded(model).eval()
    names = padded.inputs + ("tokens", "weights") * (padded.network.embedding.context is not None)
    # The example sizes differ, so that tracing does not take two axes to be the same.
    examples = [torch.zeros(3, _INPUTS[name].example, dtype=_INPUTS[name].type) for name in names]
    own, shapes = len(padded.inputs), [(Dim.DYNAMIC, Dim.DYNAMIC)] * len(names)
    shapes = shapes[:own] + [tuple(shapes[own:])] * (len(names) > own)
    for logger_name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # Strictly, so that len() of a tensor stays a variable.
        traced = torch.export.export(padded, tuple(examples), dynamic_shapes=shapes, strict=True)
        program = torch.onnx.export(
            traced, input_names=names, output_names=[padded.output], verbose=False
        )
    assert program is not None
    axes: dict[Any, str] = {}
    for name, value in zip(names, program.model.graph.inputs, strict=True):
        axes |= dict(zip(map(str, value.shape or ()), ("batch", _INPUTS[name].axis), strict=True))
    program.rename_axes(axes)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the exporter's file paths
    size = sum(each.nbytes for each in padded.state_dict().values())
    program.save(path, external_data=size > MOST_BYTES_INSIDE)


def _padded(model: Retriever) -> PaddedRanker | PaddedTower:
    if isinstance(model, Shortlisted):
        return PaddedRanker(model.ranker)
    if not isinstance(model, NearestItems):
        raise GraphrecError("this model has no network; export its neighbours or its graph")
    if model.encoder.interests > 1:
        raise GraphrecError("a user with several centres has no tower; export the items' index")
    return PaddedTower(model.encoder)


def _flatten_histories(history: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Flatten [B, events] padded histories into items and owners, both [(B + 1) * width].

    Each row keeps its latest `width` known items, padded on the left. An item's owner is its row,
    and the owner of all padding is the extra row B.
    """
    rows, history = history.shape[0], F.pad(history, (1, 0, 0, 1), value=UNKNOWN)
    known = (history >= 0).long()
    ages = known.sum(1, keepdim=True) - known.cumsum(1)
    slots = torch.where((known > 0) & (ages < width), width - 1 - ages, width)
    grid = history.new_full((rows + 1, width + 1), UNKNOWN).scatter(1, slots, history)[:, :width]
    owners = torch.where(grid == UNKNOWN, rows, torch.arange(rows + 1)[:, None])
    return grid.clamp(min=0).flatten(), owners.flatten()


def _bags(history: Tensor, tokens: Tensor | None = None, weights: Tensor | None = None) -> Bags:
    """Flatten padded [B, features] context tokens and weights into `Bags`, empty if not given."""
    if tokens is None or weights is None:
        return Bags(history.new_zeros(0), history.new_zeros(0), torch.zeros(0))
    owners = torch.arange(history.shape[0])[:, None].expand_as(tokens)
    return Bags(owners.flatten(), tokens.flatten(), weights.flatten())


def _lookback(present: Tensor, last_only: bool) -> Lookback:
    """Build the encoder's causal (output, event) pairs from a [rows, width] mask of real events.

    Pairs that would read padding are redirected to the extra row's last output, which is dropped.
    """
    rows, width = present.shape
    readers, read = torch.tril_indices(width, width)[:, -width if last_only else 0 :]
    starts = torch.arange(rows)[:, None] * width
    own = (starts + torch.arange(width - 1 if last_only else 0, width)).flatten()
    outputs = (starts // width).expand(rows, width) if last_only else starts + readers
    outputs = torch.where(present[:, read], outputs, own.shape[0] - 1)
    pairs = (outputs, starts + read, (readers - read).expand(rows, -1))
    every = (lambda: _lookback(present, False)) if last_only else None
    return Lookback(own, pairs[0].flatten(), pairs[1].flatten(), pairs[2].flatten(), every)
