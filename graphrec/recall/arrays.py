"""Named arrays: all that a fitted model is. A part of a model keeps its own under a prefix."""

from typing import TypeAlias

import numpy as np

Arrays: TypeAlias = dict[str, np.ndarray]


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
