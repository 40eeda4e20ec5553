"""DIN's activation (Zhou et al., KDD 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Dice(nn.BatchNorm1d):
    """p·x + (1 − p)·α·x, where p = σ((x − E[x]) / √(Var[x] + ε)): a ReLU that bends at the mean."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-8, affine=False)
        self.slope = nn.Parameter(torch.zeros(width))

    def forward(self, input: Tensor) -> Tensor:
        x = input.flatten(0, -2)
        from_batch = self.training and len(x) > 1
        standard = F.batch_norm(
            x, self.running_mean, self.running_var, training=from_batch, eps=self.eps
        )
        return torch.lerp(self.slope * x, x, standard.sigmoid()).view_as(input)
