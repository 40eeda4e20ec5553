"""Helpers for numba kernels: compilation, threads, aligned memory and hashing."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import prod
from typing import Any, TypeVar

import numba
import numpy as np

from graphrec.simd import LANES

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Lets sums vectorise, while NaN and infinity still propagate so that divergence is noticed.
_REORDER_FLOATS = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _REORDER_FLOATS}


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL and check no bounds."""
    return _compiled(function)


def inner_kernel(function: Function) -> Function:
    """Compile a function to be inlined in other kernels' hot loops.

    Reference counting is off, so it cannot allocate arrays.
    """
    return _compiled(function, forceinline=True, _nrt=False)


def _compiled(function: Function, **options: Any) -> Function:
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiled.enable_caching()
    return compiled


def cores() -> int:
    """Return how many threads kernels may use. A Ray worker sets its limit after importing this."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or numba.config.NUMBA_NUM_THREADS)


def in_threads(
    work: Callable[[Any], Result], tasks: Iterable[Any], threads: int | None = None
) -> list[Result]:
    """Map `work` over `tasks` in threads, by default one for each core, keeping their order.

    Ctrl-C drops the tasks not yet begun. Unlike numba's own pools, this is safe under fork and
    threads.
    """
    pool = ThreadPoolExecutor(threads or cores())
    try:
        return list(pool.map(work, tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def zero_table(*shape: int) -> np.ndarray:
    """Allocate float32 zeros for random access: cache-line aligned and, if large, on huge pages.

    numpy asks the system for huge pages but does not align; torch aligns but does not ask.
    """
    size = prod(shape)
    padded = np.zeros(size + LANES, np.float32)
    start = -(padded.ctypes.data // padded.itemsize) % LANES
    return padded[start : start + size].reshape(shape)


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: a one-to-one map whose outputs look independent."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
