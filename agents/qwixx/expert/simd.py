"""A SIMD vector of sixteen floats in compiled code, with `+` and `*`.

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
_define(operator.mul, "fmul")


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
