"""The interpreter's registers: vectors that hold one number for each observation of a tile."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from dicegym.common.compiled import vectors
from dicegym.common.compiled.jit import Array, Lowering, Values, jit_inline
from dicegym.common.compiled.vectors import Vector

NATIVE, TILE = (16, 64) if binding.get_host_cpu_features().get("avx512f") else (8, 16)
"""`NATIVE` is the number of floats in one SIMD register of the processor.

`TILE` is the number of observations that are computed together. It is small enough that four
vectors of `TILE` floats fit into the processor's registers at once.
"""
_load_tile, broadcast = vectors.constructors(TILE)


@jit_inline
def load(registers: Array, number: int | np.uint32) -> Any:
    """Read row `number` of an array with `TILE` columns."""
    return _load_tile(registers, np.int64(number) * TILE)


@jit_inline
def store(registers: Array, number: int, vector: Any) -> None:
    """Write row `number` of an array with `TILE` columns."""
    vectors.store(registers, np.int64(number) * TILE, vector)


@intrinsic  # type: ignore[untyped-decorator]
def totals(
    typing_context: object, a: Vector, b: Vector, c: Vector, d: Vector
) -> tuple[Signature, Callable[..., ir.Value]]:
    """Sum the lanes of each of four vectors.

    Summing them together takes half as many shuffle instructions as summing each vector alone.
    """

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        def pick(x: ir.Value, y: ir.Value, places: range) -> ir.Value:
            order = ir.VectorType(ir.IntType(32), len(places))(list(places))
            return builder.shuffle_vector(x, y, order)

        def folded(x: ir.Value) -> ir.Value:
            """Add the two halves of the vector, until it fits into one SIMD register."""
            half = x.type.count // 2
            halves = pick(x, x, range(half)), pick(x, x, range(half, 2 * half))
            return x if x.type.count == NATIVE else folded(builder.fadd(*halves))

        def neighbors_added(x: ir.Value, y: ir.Value, count: int) -> ir.Value:
            return builder.fadd(pick(x, y, range(0, count, 2)), pick(x, y, range(1, count, 2)))

        pairs = values[:2], values[2:]
        left, right = (neighbors_added(folded(x), folded(y), 2 * NATIVE) for x, y in pairs)
        sums = neighbors_added(left, right, 2 * NATIVE)
        while sums.type.count > 4:
            sums = neighbors_added(sums, sums, sums.type.count)
        lanes = [builder.extract_element(sums, ir.IntType(32)(i)) for i in range(4)]
        return cgutils.pack_array(builder, lanes)

    return types.UniTuple(types.float32, 4)(a, b, c, d), generate


@intrinsic  # type: ignore[untyped-decorator]
def interleaved(typing_context: object, a: Vector, b: Vector) -> Lowering:
    """Return the sequence `a[0], b[0], a[1], b[1], ...` as two vectors."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        order = [lane // 2 + lane % 2 * TILE for lane in range(2 * TILE)]
        lanes = ir.VectorType(ir.IntType(32), TILE)
        halves = lanes(order[:TILE]), lanes(order[TILE:])
        return cgutils.pack_array(builder, [builder.shuffle_vector(*values, h) for h in halves])

    return types.UniTuple(a, 2)(a, b), generate
