"""Dropout from random bytes: on a CPU, torch's own takes longer than the layers around it."""

from math import ceil

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Dropout that spends one random byte on each element, so its rate is rounded to 256ths."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = min(round(256 * rate), 255)

    def forward(self, x: Tensor, scales: Tensor | None = None) -> Tensor:
        """For [rows, dim] inputs, `scales` may hold [rows] factors on the rate, each up to 1."""
        if not (self.training and self.dropped):
            return x
        words = torch.empty(ceil(x.numel() / 8), dtype=torch.int64, device=x.device)
        octets = words.random_(-(2**63), None).view(torch.uint8)[: x.numel()].view_as(x)
        if scales is not None:
            dropped = (self.dropped * scales[:, None]).round_()
            return x * (octets.to(x.dtype).sub_(dropped - 1).clamp_(0, 1) * (256 / (256 - dropped)))
        kept = octets.clamp_(self.dropped - 1, self.dropped).sub_(self.dropped - 1)
        return x * kept.to(x.dtype).mul_(256 / (256 - self.dropped))
