"""Named arrays, the form of a fitted model. Each part of a model has a prefix for its names."""

from typing import TypeAlias

import numpy as np

Arrays: TypeAlias = dict[str, np.ndarray]


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays named `prefix.*`, with the prefix removed. It undoes `prefixed`."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
