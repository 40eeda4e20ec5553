"""Named arrays: all that a fitted model is. A part of a model keeps its own under a prefix."""

from typing import TypeAlias

import numpy as np

from graphrec.data.ragged import Ragged
from graphrec.graph.csr import CsrMatrix

Arrays: TypeAlias = dict[str, np.ndarray]


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def pack_edges(neighbours: Ragged, weights: np.ndarray) -> Arrays:
    return {"values": neighbours.values, "offsets": neighbours.offsets, "weights": weights}


def unpack_edges(arrays: Arrays) -> CsrMatrix:
    return CsrMatrix(Ragged(arrays["values"], arrays["offsets"]), arrays["weights"])
