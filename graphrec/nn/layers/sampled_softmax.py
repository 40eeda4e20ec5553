"""A softmax over the catalogue, estimated from negatives that a whole batch shares."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec.jit import kernel
from graphrec.nn.sparse import has_kernels

MAX_LOGIT = 50  # beyond this, exp needs a shift to stay inside float32


def sampled_softmax(users: Tensor, targets: Tensor, negatives: Tensor, bias: Tensor) -> Tensor:
    """Return each user's loss, −log(exp(u·t) / (exp(u·t) + Σ exp(u·n + bias))).

    Args:
        users: [B, dim] vectors u, with |u·n| ≤ `MAX_LOGIT`.
        targets: [B, dim] vectors t.
        negatives: [N, dim] vectors n.
        bias: [B, N], which is overwritten. With −log of each negative's chance to be drawn in it,
            the sum is an unbiased estimate of the catalogue's; −inf leaves a negative out.
    """
    positive = (users * targets).sum(1)
    return (positive.exp() + _SumOfExponentials.apply(users, negatives, bias)).log() - positive


def masked_bias(corrections: Tensor, hidden: Tensor, rows: int) -> Tensor:
    """Return the [rows, N] bias for `sampled_softmax`: the [N] `corrections` in every row.

    `hidden` is [spans, 3]. Each (first, end, column) sets `bias[first:end, column]` to −inf.
    """
    bias = corrections.repeat(rows, 1)
    if has_kernels(bias):
        _mask_spans(bias.numpy(), hidden.numpy())
        return bias
    starts, (first, end, column) = bias.new_zeros(rows + 1, len(corrections)), hidden.T
    for edge, sign in ((first, 1.0), (end, -1.0)):
        starts.index_put_((edge, column), bias.new_full((), sign), accumulate=True)
    return bias.masked_fill_(starts.cumsum(0)[:-1] > 0, -torch.inf)


@kernel
def _mask_spans(bias: np.ndarray, spans: np.ndarray) -> None:
    for span in range(len(spans)):
        bias[spans[span, 0] : spans[span, 1], spans[span, 2]] = -np.inf


class _SumOfExponentials(torch.autograd.Function):
    """Σ exp(u·n + bias) for each user, in place: autograd would fill three more [B, N] matrices."""

    @staticmethod
    def forward(ctx: Any, users: Tensor, negatives: Tensor, bias: Tensor) -> Tensor:
        powers = bias.addmm_(users, negatives.T).exp_()
        ctx.save_for_backward(users, negatives, powers)
        return powers.sum(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        users, negatives, powers = ctx.saved_tensors
        return grad[:, None] * (powers @ negatives), powers.T @ (grad[:, None] * users), None
