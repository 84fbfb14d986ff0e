"""SIMD vectors of floats in compiled code, with `+`, `-`, `*` and `/`.

Numba vectorizes plain loops, but it keeps each partial sum in memory. The vectors of this module
stay in registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .jit import Array, Lowering, Values
from .simd import CACHE_LINE, vector_at

SIMD_WIDTH = 16
"""The width of the vectors that `load` and `broadcast` make."""


def aligned_zeros(*shape: int) -> Array:
    """Make a float32 array that starts on a cache line, so that no vector spans two lines."""
    size = math.prod(shape)
    memory = np.zeros(size + CACHE_LINE, np.float32)
    start = -memory.ctypes.data % CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type for `width` float32 numbers, one in each SIMD lane."""

    def __init__(self, width: int) -> None:
        super().__init__(f"float32x{width}")
        self.width = width


@register_model(Vector)  # type: ignore[untyped-decorator]
def _as_llvm(manager: DataModelManager, kind: Vector) -> models.PrimitiveModel:
    return models.PrimitiveModel(manager, kind, ir.VectorType(ir.FloatType(), kind.width))


def _define(operation: Callable[..., object], instruction: str) -> None:
    """Compile a Python operator on two vectors to the LLVM instruction of the given name."""

    def result_type(one: types.Type, other: types.Type) -> Vector | None:
        return one if isinstance(one, Vector) and one == other else None

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        return getattr(builder, instruction)(*values, flags=["contract"])

    type_callable(operation)(lambda context: result_type)
    lower_builtin(operation, Vector, Vector)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _is_flat_float32(array: types.Array) -> bool:
    """Tell whether the array is contiguous and holds float32, so that a flat index is valid."""
    return bool(array.dtype == types.float32 and array.layout == "C")


def _in_every_lane(builder: ir.IRBuilder, number: ir.Value, width: int) -> ir.Value:
    first = builder.insert_element(
        ir.VectorType(number.type, width)(None), number, ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def _where(
    builder: ir.IRBuilder,
    one: ir.Value,
    comparison: str,
    other: ir.Value,
    then: ir.Value,
    otherwise: ir.Value,
) -> ir.Value:
    """In each lane, pick `then` if the comparison holds. A comparison with NaN is false."""
    return builder.select(builder.fcmp_ordered(comparison, one, other), then, otherwise)


def constructors(width: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Make `load(array, start)` and `broadcast(number)` for vectors with `width` lanes.

    `start` is an index into the flattened array. The other operations of this module take vectors
    of any width.
    """

    def load(typing_context: Context, array: types.Array, start: types.Integer) -> Lowering | None:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
        ) -> ir.Value:
            source = vector_at(context, builder, array, values[0], values[1], width)
            return builder.load(source, align=4)

        return (Vector(width)(array, types.intp), generate) if _is_flat_float32(array) else None

    def broadcast(typing_context: Context, number: types.Number) -> Lowering:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
        ) -> ir.Value:
            return _in_every_lane(builder, values[0], width)

        return Vector(width)(types.float32), generate

    return intrinsic(load), intrinsic(broadcast)


load, broadcast = constructors(SIMD_WIDTH)


@intrinsic  # type: ignore[untyped-decorator]
def store(
    typing_context: Context, array: types.Array, start: types.Integer, vector: Vector
) -> Lowering | None:
    """Write a vector into the flattened array, from index `start` on."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        target = vector_at(context, builder, array, values[0], values[1], vector.width)
        builder.store(values[2], target, align=4)
        return context.get_dummy_value()

    return (types.void(array, types.intp, vector), generate) if _is_flat_float32(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def if_positive(typing_context: Context, test: Vector, then: Vector, otherwise: Vector) -> Lowering:
    """Give `then` in the lanes where `test` is above 0, and `otherwise` in the rest."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        return _where(builder, values[0], ">", values[0].type(None), *values[1:])

    return test(test, test, test), generate


@intrinsic  # type: ignore[untyped-decorator]
def where_below(typing_context: Context, one: Vector, other: Vector, then: Vector) -> Lowering:
    """Give `then` in the lanes where `one` is less than `other`, and 0 in the rest."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        return _where(builder, values[0], "<", values[1], values[2], values[2].type(None))

    return one(one, one, one), generate


@intrinsic  # type: ignore[untyped-decorator]
def clip(typing_context: Context, vector: Vector, low: Vector, high: Vector) -> Lowering:
    """Clip each lane. NaN stays NaN."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        given, least, most = values
        raised = _where(builder, given, "<", least, least, given)
        return _where(builder, raised, ">", most, most, raised)

    return vector(vector, vector, vector), generate


@intrinsic  # type: ignore[untyped-decorator]
def rounded_product(typing_context: Context, one: Vector, other: Vector) -> Lowering:
    """Multiply two vectors, and round the product.

    The compiler may fuse `*` with an addition, which only some processors can do. This product is
    never fused, so it is the same on every processor.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        return builder.fmul(*values)

    return one(one, one), generate


def _larger(builder: ir.IRBuilder, one: ir.Value, other: ir.Value) -> ir.Value:
    return _where(builder, one, ">", other, one, other)


@intrinsic  # type: ignore[untyped-decorator]
def maximum(typing_context: Context, one: Vector, other: Vector) -> Lowering:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        return _larger(builder, *values)

    return one(one, one), generate


def _counter(comparison: str) -> Callable[..., Any]:
    """Make a function that adds 1 to `count` in the lanes where `one <comparison> other` holds."""

    def count_if(typing_context: Context, count: Vector, one: Vector, other: Vector) -> Lowering:
        def generate(
            context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
        ) -> ir.Value:
            more = builder.fadd(values[0], values[0].type([1.0] * count.width))
            return _where(builder, values[1], comparison, values[2], more, values[0])

        return count(count, count, count), generate

    counter: Callable[..., Any] = intrinsic(count_if)
    return counter


count_if_above, count_if_not_below = _counter(">"), _counter(">=")


@intrinsic  # type: ignore[untyped-decorator]
def raise_four(
    typing_context: Context,
    row: types.Array,
    start: types.Integer,
    source: types.Array,
    first: types.Integer,
    add: types.Float,
) -> Lowering | None:
    """Set `row[start + i] = max(row[start + i], source.flat[first + i] + add)`, for i below 4."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        target = vector_at(context, builder, row, values[0], values[1], 4)
        given = builder.load(vector_at(context, builder, source, values[2], values[3], 4), align=4)
        raised = builder.fadd(given, _in_every_lane(builder, values[4], 4))
        builder.store(_larger(builder, raised, builder.load(target, align=4)), target, align=4)
        return context.get_dummy_value()

    signature = types.void(row, types.intp, source, types.intp, types.float32)
    return (signature, generate) if _is_flat_float32(row) and _is_flat_float32(source) else None
