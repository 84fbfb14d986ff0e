"""A SIMD vector for kernels, which holds one number for each observation of a tile."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from dicegym.common.simd import vector_at

_NATIVE, TILE = (16, 64) if binding.get_host_cpu_features().get("avx512f") else (8, 16)
"""The numbers in a processor register, and in a vector: four of those must leave it room."""
_VECTOR = ir.VectorType(ir.FloatType(), TILE)
_FUSED = ("contract",)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType(f"float32x{TILE}")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(result: Any, generate: Callable[..., Any]) -> Any:
    """`generate` gets the context, the builder, the arguments' types and their values."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return generate(context, builder, signature.args, *values)

    def one(typing: Any, a: Any) -> Any:
        return result(a), lower

    def two(typing: Any, a: Any, b: Any) -> Any:
        return result(a, b), lower

    def three(typing: Any, a: Any, b: Any, c: Any) -> Any:
        return result(a, b, c), lower

    def four(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        return result(a, b, c, d), lower

    return intrinsic([one, two, three, four][generate.__code__.co_argcount - 4])


def _address(context: Any, builder: Any, kinds: Any, registers: Any, number: Any) -> Any:
    index = context.cast(builder, number, kinds[1], types.int64)
    start = builder.mul(index, index.type(TILE))
    return vector_at(context, builder, kinds[0], registers, start, TILE)


def _store(context: Any, builder: Any, kinds: Any, registers: Any, number: Any, x: Any) -> Any:
    builder.store(x, _address(context, builder, kinds, registers, number), align=4)
    return context.get_dummy_value()


def _fill(context: Any, builder: Any, kinds: Any, number: Any) -> Any:
    number = context.cast(builder, number, kinds[0], types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))


def _totals(context: Any, builder: Any, kinds: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Summing four at once takes half the shuffles of summing each."""

    def pick(x: Any, y: Any, places: range) -> Any:
        order = ir.VectorType(ir.IntType(32), len(places))(list(places))
        return builder.shuffle_vector(x, y, order)

    def folded(x: Any) -> Any:
        half = x.type.count // 2
        halves = pick(x, x, range(half)), pick(x, x, range(half, 2 * half))
        return x if x.type.count == _NATIVE else folded(builder.fadd(*halves))

    def neighbors_added(x: Any, y: Any, count: int) -> Any:
        return builder.fadd(pick(x, y, range(0, count, 2)), pick(x, y, range(1, count, 2)))

    left, right = (neighbors_added(folded(x), folded(y), 2 * _NATIVE) for x, y in ((a, b), (c, d)))
    sums = neighbors_added(left, right, 2 * _NATIVE)
    while sums.type.count > 4:
        sums = neighbors_added(sums, sums, sums.type.count)
    return cgutils.pack_array(
        builder, [builder.extract_element(sums, ir.IntType(32)(i)) for i in range(4)]
    )


def _where_below(context: Any, builder: Any, kinds: Any, a: Any, b: Any, x: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), x, _VECTOR(None))


def _clip(context: Any, builder: Any, kinds: Any, x: Any, low: Any, high: Any) -> Any:
    x = builder.select(builder.fcmp_ordered("<", x, low), low, x)  # NaN stays NaN.
    return builder.select(builder.fcmp_ordered(">", x, high), high, x)


load = _instruction(_vector, lambda c, b, k, r, n: b.load(_address(c, b, k, r, n), align=4))
"""`load(registers, number)`: row `number` of an array with `TILE` columns."""
store = _instruction(types.none, _store)
"""`store(registers, number, vector)`"""
fill = _instruction(_vector, _fill)
"""`fill(number)`: a vector of that number."""
totals = _instruction(types.UniTuple(types.float32, 4), _totals)
"""`totals(a, b, c, d)`: the sum of each."""
where_below = _instruction(_vector, _where_below)
"""`where_below(a, b, x)`: x where a < b, and else 0."""
clip = _instruction(_vector, _clip)
"""`clip(x, low, high)`"""


def _define(operation: Callable[..., Any], name: str) -> None:
    apply = _instruction(_vector, lambda c, b, k, x, y: getattr(b, name)(x, y, flags=_FUSED))
    overload(operation)(lambda x, y: (lambda x, y: apply(x, y)) if x == y == _vector else None)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
