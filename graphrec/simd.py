"""Explicit SIMD on 16 floats, for numba kernels whose rows are too short to auto-vectorise.

LLVM maps a vector onto whatever the processor has: one AVX-512 register, two AVX2, four NEON.
Arrays must be contiguous float32, and `start` counts elements from the array's beginning.
"""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16  # also one cache line
LOOKAHEAD = 16  # rows to prefetch; in a large table the cost is memory latency
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FLAGS = ("reassoc", "contract", "nsz")


class _Lanes(numba.types.Type):
    pass


_lanes = _Lanes("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Lanes) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Emit a pointer to `array[index]`, where those are an intrinsic's first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], numba.intp)
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`, which returns the type `result`."""
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, shape, name)
    return builder.call(function, arguments, **options)


@intrinsic
def load(_typing: Any, array: Any, start: Any) -> Any:
    """Read `LANES` floats from `array` as a vector, beginning at element `start`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _VECTOR), align=4)

    return _lanes(array, start), generate


@intrinsic
def store(_typing: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector to `LANES` floats of `array`, beginning at element `start`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, _VECTOR)
        builder.store(arguments[2], address, align=4)

    return numba.void(array, start, _lanes), generate


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start loading one element's cache line. The array may be of any type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, cgutils.int8_t)
        for_reading, keep_close, is_data = map(cgutils.int32_t, (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep_close, is_data)

    return numba.void(array, index), generate


@intrinsic
def splat(_typing: Any, number: Any) -> Any:
    """Return a vector with `number` in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _lanes(numba.float32), generate


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """Return the sum of a vector's lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType()(0)
        return _call(builder, name, ir.FloatType(), zero, arguments[0], fastmath=_FLAGS)

    return numba.float32(_lanes), generate


def _overload_elementwise(python_operator: Any, instruction: str) -> None:
    """Make a Python operator on two vectors compile to an LLVM instruction."""

    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FLAGS)

        return _lanes(_lanes, _lanes), generate

    @overload(python_operator, strict=False)
    def _(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


_overload_elementwise(operator.add, "fadd")
_overload_elementwise(operator.iadd, "fadd")
_overload_elementwise(operator.mul, "fmul")
