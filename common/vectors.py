"""A SIMD vector of sixteen floats in compiled code, with `+`, `-`, `*` and `/`.

Numba vectorises plain loops, but sends each partial sum through memory. These stay in registers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dicegym.common.simd import vector_at

SIMD_WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)


class _Simd(types.Type):  # type: ignore[misc]
    pass


_simd = _Simd("simd")
register_model(_Simd)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: _simd if a == b == _simd else None)
    lower_builtin(operation, _Simd, _Simd)(
        lambda context, builder, signature, values: getattr(builder, instruction)(
            *values, flags=["contract"]
        )
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _is_plain(row: Any) -> bool:
    return bool(row.dtype == types.float32 and row.ndim == 1 and row.layout == "C")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return vector_at(context, builder, signature.args[0], values[0], values[1], SIMD_WIDTH)


@intrinsic  # type: ignore[untyped-decorator]
def load(typing_context: Any, row: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return (_simd(row, types.intp), generate) if _is_plain(row) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(typing_context: Any, row: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return (types.void(row, types.intp, _simd), generate) if _is_plain(row) else None


@intrinsic  # type: ignore[untyped-decorator]
def broadcast(typing_context: Any, number: Any) -> Any:
    """The number in every SIMD lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), SIMD_WIDTH)(None))

    return _simd(types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def if_positive(typing_context: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """Chooses lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], _VECTOR(None)), *values[1:])

    return _simd(_simd, _simd, _simd), generate


@intrinsic  # type: ignore[untyped-decorator]
def rounded_product(typing_context: Any, one: Any, other: Any) -> Any:
    """Unlike `*`, it is never fused with an addition, which only some processors can do."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fmul(*values)

    return _simd(_simd, _simd), generate


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


@intrinsic  # type: ignore[untyped-decorator]
def maximum(typing_context: Any, one: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _larger(builder, *values)

    return _simd(_simd, _simd), generate


def _counter(comparison: str) -> Any:
    """`count`, plus 1 in the lanes where `one` compares so with `other`."""

    def count_if(typing_context: Any, count: Any, one: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            more = builder.fadd(values[0], _VECTOR([1.0] * SIMD_WIDTH))
            return builder.select(builder.fcmp_ordered(comparison, *values[1:]), more, values[0])

        return _simd(_simd, _simd, _simd), generate

    return intrinsic(count_if)


count_if_above, count_if_not_below = _counter(">"), _counter(">=")


@intrinsic  # type: ignore[untyped-decorator]
def raise_four(typing_context: Any, row: Any, start: Any, source: Any, first: Any, add: Any) -> Any:
    """`row[start + i] = max(row[start + i], source.flat[first + i] + add)`, for i below 4."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = vector_at(context, builder, row, values[0], values[1], 4)
        given = builder.load(vector_at(context, builder, source, values[2], values[3], 4), align=4)
        one = builder.insert_element(given.type(None), values[4], ir.IntType(32)(0))
        added = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), 4)(None))
        larger = _larger(builder, builder.fadd(given, added), builder.load(target, align=4))
        builder.store(larger, target, align=4)
        return context.get_dummy_value()

    fits = _is_plain(row) and source.dtype == types.float32 and source.layout == "C"
    signature = types.void(row, types.intp, source, types.intp, types.float32)
    return (signature, generate) if fits else None
