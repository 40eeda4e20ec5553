"""Layers that several models use."""

from itertools import pairwise

from torch import nn


def relu_network(*widths: int) -> nn.Sequential:
    """Linear layers between these widths, with a ReLU after each but the last."""
    layers = [each for sizes in pairwise(widths) for each in (nn.Linear(*sizes), nn.ReLU(True))]
    return nn.Sequential(*layers[:-1])
