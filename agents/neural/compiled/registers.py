"""The interpreter's registers: vectors that hold one number for each observation of a tile."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dicegym.common import vectors
from dicegym.common.jit import Array, jit_inline

_NATIVE, TILE = (16, 64) if binding.get_host_cpu_features().get("avx512f") else (8, 16)
"""The numbers in one of the processor's registers, and in a tile, of which it must hold four."""
_load_tile, broadcast = vectors.constructors(TILE)


@jit_inline
def load(registers: Array, number: int) -> Any:
    """Read row `number` of an array with `TILE` columns."""
    return _load_tile(registers, np.int64(number) * TILE)


@jit_inline
def store(registers: Array, number: int, vector: Any) -> None:
    vectors.store(registers, np.int64(number) * TILE, vector)


@intrinsic  # type: ignore[untyped-decorator]
def totals(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Sum each of four vectors. Doing them together takes half the shuffles of doing each alone."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pick(x: Any, y: Any, places: range) -> Any:
            order = ir.VectorType(ir.IntType(32), len(places))(list(places))
            return builder.shuffle_vector(x, y, order)

        def folded(x: Any) -> Any:
            half = x.type.count // 2
            halves = pick(x, x, range(half)), pick(x, x, range(half, 2 * half))
            return x if x.type.count == _NATIVE else folded(builder.fadd(*halves))

        def neighbors_added(x: Any, y: Any, count: int) -> Any:
            return builder.fadd(pick(x, y, range(0, count, 2)), pick(x, y, range(1, count, 2)))

        pairs = values[:2], values[2:]
        left, right = (neighbors_added(folded(x), folded(y), 2 * _NATIVE) for x, y in pairs)
        sums = neighbors_added(left, right, 2 * _NATIVE)
        while sums.type.count > 4:
            sums = neighbors_added(sums, sums, sums.type.count)
        lanes = [builder.extract_element(sums, ir.IntType(32)(i)) for i in range(4)]
        return cgutils.pack_array(builder, lanes)

    return types.UniTuple(types.float32, 4)(a, b, c, d), generate
