"""Where models run."""

import re

import torch

from graphrec.config import DEVICE_PATTERN
from graphrec.errors import GraphrecError


def pick_device(name: str) -> torch.device:
    """The device that "auto", "cpu", "cuda" or "cuda:N" stands for on this machine."""
    if not re.match(DEVICE_PATTERN, name):
        raise GraphrecError(f"unknown device {name!r}; choose from auto, cpu, cuda, cuda:N")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise GraphrecError(f"device {name!r} is not available: torch sees {found} CUDA devices")
    return device
