"""A softmax over the catalogue, estimated from negatives that a whole batch shares."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphrec.jit import kernel
from graphrec.nn.sparse import has_kernels

MAX_LOGIT = 50  # beyond this, exp needs a shift to stay inside float32


def sampled_softmax(users: Tensor, targets: Tensor, negatives: Tensor, bias: Tensor) -> Tensor:
    """For each user, −log(exp(u·t) / (exp(u·t) + Σ exp(u·n + bias))), with |u·n| ≤ `MAX_LOGIT`.

    `bias` is [users, negatives], and is overwritten. With −log of each negative's chance to be
    drawn in it, the sum is an unbiased estimate of the catalogue's; −inf leaves a negative out.
    """
    own = (users * targets).sum(1)
    return (own.exp() + _SumOfExponentials.apply(users, negatives, bias)).log() - own


def masked_bias(corrections: Tensor, hidden: Tensor, rows: int) -> Tensor:
    """[rows, negatives]: the corrections, but −inf in each span (first row, end row, column)."""
    bias = corrections.repeat(rows, 1)
    if has_kernels(bias):
        _hide(bias.numpy(), hidden.numpy())
        return bias
    starts, (first, end, column) = bias.new_zeros(rows + 1, len(corrections)), hidden.T
    for edge, sign in ((first, 1.0), (end, -1.0)):
        starts.index_put_((edge, column), bias.new_full((), sign), accumulate=True)
    return bias.masked_fill_(starts.cumsum(0)[:-1] > 0, -torch.inf)


@kernel
def _hide(bias: np.ndarray, spans: np.ndarray) -> None:
    for span in range(len(spans)):
        bias[spans[span, 0] : spans[span, 1], spans[span, 2]] = -np.inf


class _SumOfExponentials(torch.autograd.Function):
    """Autograd would fill three more matrices of this size."""

    @staticmethod
    def forward(ctx: Any, users: Tensor, negatives: Tensor, bias: Tensor) -> Tensor:
        powers = bias.addmm_(users, negatives.T).exp_()
        ctx.save_for_backward(users, negatives, powers)
        return powers.sum(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        users, negatives, powers = ctx.saved_tensors
        return grad[:, None] * (powers @ negatives), powers.T @ (grad[:, None] * users), None
