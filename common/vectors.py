"""SIMD vectors of floats in compiled code, with `+`, `-`, `*` and `/`.

Numba vectorises plain loops, but sends each partial sum through memory. These stay in registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .jit import Array
from .simd import vector_at

SIMD_WIDTH = 16
"""The width of the vectors that `load` and `broadcast` make."""
_CACHE_LINE = 64


def aligned_zeros(*shape: int) -> Array:
    """Make a float32 array that starts on a cache line, so that no load of a vector spans two."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type for `width` float32 numbers, one in each SIMD lane."""

    def __init__(self, width: int) -> None:
        super().__init__(f"float32x{width}")
        self.width = width


@register_model(Vector)  # type: ignore[untyped-decorator]
def _as_llvm(manager: Any, kind: Vector) -> Any:
    return models.PrimitiveModel(manager, kind, ir.VectorType(ir.FloatType(), kind.width))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def result_type(one: Any, other: Any) -> Any:
        return one if isinstance(one, Vector) and one == other else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=["contract"])

    type_callable(operation)(lambda context: result_type)
    lower_builtin(operation, Vector, Vector)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _is_flat_float32(array: Any) -> bool:
    """Tell whether an index into the array's memory counts float32 numbers."""
    return bool(array.dtype == types.float32 and array.layout == "C")


def _in_every_lane(builder: Any, number: Any, width: int) -> Any:
    first = builder.insert_element(
        ir.VectorType(number.type, width)(None), number, ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def _where(builder: Any, one: Any, comparison: str, other: Any, then: Any, otherwise: Any) -> Any:
    """Choose lane by lane. A comparison with NaN is false."""
    return builder.select(builder.fcmp_ordered(comparison, one, other), then, otherwise)


def constructors(width: int) -> tuple[Any, Any]:
    """Make `load(array, start)` and `broadcast(number)` for vectors of another width.

    `start` counts the numbers in the array's memory, whatever its shape. The other operations here
    take vectors of any width.
    """

    def load(typing_context: Any, array: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            source = vector_at(context, builder, array, values[0], values[1], width)
            return builder.load(source, align=4)

        return (Vector(width)(array, types.intp), generate) if _is_flat_float32(array) else None

    def broadcast(typing_context: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _in_every_lane(builder, values[0], width)

        return Vector(width)(types.float32), generate

    return intrinsic(load), intrinsic(broadcast)


load, broadcast = constructors(SIMD_WIDTH)


@intrinsic  # type: ignore[untyped-decorator]
def store(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = vector_at(context, builder, array, values[0], values[1], vector.width)
        builder.store(values[2], target, align=4)
        return context.get_dummy_value()

    return (types.void(array, types.intp, vector), generate) if _is_flat_float32(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def if_positive(typing_context: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _where(builder, values[0], ">", values[0].type(None), *values[1:])

    return test(test, test, test), generate


@intrinsic  # type: ignore[untyped-decorator]
def where_below(typing_context: Any, one: Any, other: Any, then: Any) -> Any:
    """Give `then` in the lanes where `one` is less than `other`, and 0 in the rest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _where(builder, values[0], "<", values[1], values[2], values[2].type(None))

    return one(one, one, one), generate


@intrinsic  # type: ignore[untyped-decorator]
def clip(typing_context: Any, vector: Any, low: Any, high: Any) -> Any:
    """Clip each lane. NaN stays NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, least, most = values
        raised = _where(builder, given, "<", least, least, given)
        return _where(builder, raised, ">", most, most, raised)

    return vector(vector, vector, vector), generate


@intrinsic  # type: ignore[untyped-decorator]
def rounded_product(typing_context: Any, one: Any, other: Any) -> Any:
    """Multiply. Unlike `*`, this is never fused with an addition, as only some processors can."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fmul(*values)

    return one(one, one), generate


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return _where(builder, one, ">", other, one, other)


@intrinsic  # type: ignore[untyped-decorator]
def maximum(typing_context: Any, one: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _larger(builder, *values)

    return one(one, one), generate


def _counter(comparison: str) -> Any:
    """Make a function that adds 1 to `count` in the lanes where `one` compares so with `other`."""

    def count_if(typing_context: Any, count: Any, one: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            more = builder.fadd(values[0], values[0].type([1.0] * count.width))
            return _where(builder, values[1], comparison, values[2], more, values[0])

        return count(count, count, count), generate

    return intrinsic(count_if)


count_if_above, count_if_not_below = _counter(">"), _counter(">=")


@intrinsic  # type: ignore[untyped-decorator]
def raise_four(typing_context: Any, row: Any, start: Any, source: Any, first: Any, add: Any) -> Any:
    """Set `row[start + i] = max(row[start + i], source.flat[first + i] + add)`, for i below 4."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = vector_at(context, builder, row, values[0], values[1], 4)
        given = builder.load(vector_at(context, builder, source, values[2], values[3], 4), align=4)
        raised = builder.fadd(given, _in_every_lane(builder, values[4], 4))
        builder.store(_larger(builder, raised, builder.load(target, align=4)), target, align=4)
        return context.get_dummy_value()

    signature = types.void(row, types.intp, source, types.intp, types.float32)
    return (signature, generate) if _is_flat_float32(row) and _is_flat_float32(source) else None
