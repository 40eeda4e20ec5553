"""What the numba kernels share."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets sums vectorise, while NaN and infinity still propagate so that divergence is noticed.
_REORDER_FLOATS = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL and check no bounds."""
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": _REORDER_FLOATS}
    return numba.njit(**options)(function)


def in_threads(work: Callable[[Any], object], tasks: Iterable[Any]) -> None:
    """Run kernels side by side. Unlike numba's own pools, this is safe under fork and threads."""
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        list(pool.map(work, tasks))


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: a one-to-one map whose outputs look independent."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, i)` starts loading element i of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, numba.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, keep_close, is_data])

    return numba.void(array, index), generate
