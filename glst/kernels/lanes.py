"""A short float32 vector that numba keeps in registers, with one node in each lane.

numba's own vectoriser will not hold a matrix product's accumulators in registers. LLVM lowers this type
to whatever the processor has: AVX-512, AVX2 or NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # whose type hints count the typing context as an argument


def _has_avx512() -> bool:
    """Whether numba compiles for AVX-512. A cluster of mixed nodes may tell it not to."""
    stated = config.CPU_FEATURES  # type: ignore[attr-defined]
    return "+avx512f" in (binding.get_host_cpu_features().flatten() if stated is None else stated)


# The kernels keep eight sums in half of the registers. AVX-512 has 32 of 16 lanes, and AVX2 16 of 8.
LANES = 32 if _has_avx512() else 8
_IR_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _IR_VECTOR)


_vector = _VectorType()


def _as_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _vector:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(ir.Constant(_IR_VECTOR, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _IR_VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, rows: Any, index: Any) -> Any:
    """Row `index` of an array from `zero_rows`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, arguments), align=4, typ=_IR_VECTOR)

    return _vector(rows, types.intp), generate


@intrinsic
def spread(_: Any, values: Any, index: Any) -> Any:
    """One item of a contiguous float32 array, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return _as_vector(context, builder, builder.load(builder.gep(data, [arguments[1]])), types.float32)

    return _vector(values, types.intp), generate


@intrinsic
def store(_: Any, rows: Any, index: Any, value: Any) -> Any:
    """Write a vector to row `index` of an array from `zero_rows`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_vector(context, builder, arguments[2], signature.args[2])
        builder.store(vector, _row_pointer(context, builder, signature, arguments), align=4)

    return types.none(rows, types.intp, value), generate


@intrinsic
def prefetch(_: Any, rows: Any, index: Any) -> Any:
    """Ask for row `index` to be brought into the second-level cache. The row need not exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, integer = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, integer, integer, integer])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.bitcast(_row_pointer(context, builder, signature, arguments), byte)
        for offset in range(0, 4 * LANES, 64):
            builder.call(function, [builder.gep(start, [integer(offset)]), *map(integer, (0, 2, 1))])

    return types.none(rows, types.intp), generate


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The sum over a vector's lanes, taken by halves."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, width = arguments[0], LANES
        while width := width // 2:
            lanes = (list(range(first, first + width)) for first in (0, width))
            masks = (ir.Constant(ir.VectorType(ir.IntType(32), width), each) for each in lanes)
            total = builder.fadd(*[builder.shuffle_vector(total, total, mask) for mask in masks])
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(vector), generate


def _lanewise(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    """A two-argument operation on vectors; a number stands for itself in every lane."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return instruction(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

        return _vector(left, right), generate

    return operation


def _define_operator(python_operator: Any, name: str) -> None:
    # "contract" fuses a multiply with an add and allows nothing else, so NaN still spreads.
    operation = _lanewise(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))

    def apply(left: Any, right: Any) -> Any:
        return operation(left, right)

    @overload(python_operator, jit_options={"forceinline": True})
    def _(left: Any, right: Any) -> Any:
        return apply if _vector in (left, right) else None


for _operator, _name in [
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _define_operator(_operator, _name)

at_most = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
at_least = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))


@njit
def zero_rows(count: int) -> np.ndarray:
    """Zeros of shape (count, LANES) that start on a cache line."""
    buffer = np.zeros(count * LANES + 16, np.float32)
    skip = (-np.int64(buffer.ctypes.data) % 64) // 4
    return buffer[skip : skip + count * LANES].reshape(count, LANES)
