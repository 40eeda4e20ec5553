"""A multi-layer perceptron."""

from collections.abc import Callable
from itertools import pairwise

from torch import nn

Activation = Callable[[int], nn.Module]  # builds an activation, given the layer's width


def relu(width: int) -> nn.Module:
    return nn.ReLU(inplace=True)


def feed_forward(*widths: int, activation: Activation = relu) -> nn.Sequential:
    """Linear layers between these widths, with an activation after each but the last."""
    layers = [layer for m, n in pairwise(widths) for layer in (nn.Linear(m, n), activation(n))]
    return nn.Sequential(*layers[:-1])
