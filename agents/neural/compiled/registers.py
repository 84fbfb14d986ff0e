"""The interpreter's registers: vectors that hold one number for each observation of a tile."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Signature
from numba.extending import intrinsic

from dicegym.common.compiled import vectors
from dicegym.common.compiled.jit import Array, Lowering, Record, Values, jit_function, jit_inline
from dicegym.common.compiled.simd import vector_at
from dicegym.common.compiled.vectors import Vector

_Scratch = TypeVar("_Scratch")


def _target_features() -> list[str]:
    """List the processor features that Numba compiles for, which its settings can restrict."""
    chosen = numba.config.CPU_FEATURES
    features: str = get_host_cpu_features() if chosen is None else chosen
    return features.split(",")


NATIVE, TILE = (16, 64) if "+avx512f" in _target_features() else (8, 16)
"""`NATIVE` is the number of floats in one SIMD register of the processor.

`TILE` is the number of observations that are computed together. It is small enough that four
vectors of `TILE` floats fit into the processor's registers at once.
"""
_load_tile, broadcast = vectors.constructors(TILE)


class PerThread(threading.local, Generic[_Scratch]):
    """Gives each thread its own scratch memory, and keeps that memory between calls.

    `get` takes the arguments of `make`, and remembers the results for the last few of them.
    """

    def __init__(self, make: Callable[..., _Scratch]) -> None:  # It runs once in each thread.
        self.get = lru_cache(maxsize=16)(make)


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
def _transpose_block(
    typing_context: object,
    source: types.Array,
    row: types.Integer,
    column: types.Integer,
    target: types.Array,
) -> Lowering | None:
    """Copy the block of `NATIVE` by `NATIVE` numbers at `source[row, column]`, transposed.

    It is written at `target[column, row]`. Both arrays are contiguous matrices of float32.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        def rows_of(kind: types.Array, array: ir.Value, top: ir.Value, left: ir.Value) -> Values:
            width = builder.extract_value(
                context.make_array(kind)(context, builder, array).shape, 1
            )
            rows = (builder.add(top, top.type(n)) for n in range(NATIVE))
            starts = (builder.add(builder.mul(each, width), left) for each in rows)
            return [vector_at(context, builder, kind, array, start, NATIVE) for start in starts]

        order = [lane // 2 + lane % 2 * NATIVE for lane in range(2 * NATIVE)]
        lanes = ir.VectorType(ir.IntType(32), NATIVE)
        halves = lanes(order[:NATIVE]), lanes(order[NATIVE:])
        block = [builder.load(at, align=4) for at in rows_of(source, *values[:3])]
        # Interleaving the upper half of a matrix with its lower half moves the highest bit of each
        # entry's flat index to the lowest place. Doing so once for each bit of a row's number
        # transposes the matrix.
        for _ in range(NATIVE.bit_length() - 1):
            pairs = zip(block[: NATIVE // 2], block[NATIVE // 2 :], strict=True)
            block = [builder.shuffle_vector(*pair, half) for pair in pairs for half in halves]
        for vector, at in zip(block, rows_of(target, values[3], values[2], values[1]), strict=True):
            builder.store(vector, at, align=4)
        return context.get_dummy_value()

    fits = all((a.dtype, a.ndim, a.layout) == (types.float32, 2, "C") for a in (source, target))
    return (types.void(source, types.intp, types.intp, target), generate) if fits else None


@jit_function
def transpose(source: Array, target: Array) -> None:
    """Write the transpose of `source` into the first rows and columns of `target`."""
    rows, columns = source.shape
    if min(rows, columns) < NATIVE:
        for row in range(rows):
            for column in range(columns):
                target[column, row] = source[row, column]
        return
    for column in range(0, columns, NATIVE):
        for row in range(0, rows, NATIVE):
            # The last block in each direction may overlap the block before it.
            _transpose_block(source, min(row, rows - NATIVE), min(column, columns - NATIVE), target)


@intrinsic  # type: ignore[untyped-decorator]
def _power_of_two(typing_context: object, exponent: Vector) -> Lowering:
    """Return 2 to the power of each lane, which must be a whole number from -126 to 127."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        floats, integers = values[0].type, ir.VectorType(ir.IntType(32), TILE)
        # Adding 2**23 puts the number into the lowest bits, and 127 is the bias of an exponent.
        bits = builder.bitcast(builder.fadd(values[0], floats([2.0**23 + 127] * TILE)), integers)
        return builder.bitcast(builder.shl(bits, integers([23] * TILE)), floats)

    return exponent(exponent), generate


@jit_inline
def exp(x: Record) -> Record:
    """Return e to the power of each lane, to the precision of float32. NaN stays NaN.

    The lanes are first clipped to the range from -60 to 60. That keeps products of the results away
    from subnormal numbers, with which some processors compute very slowly.
    """
    x = vectors.clip(x, broadcast(-60), broadcast(60))
    shift = broadcast(1.5 * 2**23)  # A float32 of this size has no bits for a fraction.
    twos = x * broadcast(1 / math.log(2)) + shift - shift
    # log(2) is split into two terms, so that the product with the first term is exact.
    rest = x - twos * broadcast(0.6875) - twos * broadcast(math.log(2) - 0.6875)
    series = broadcast(1 / 5040)
    for factorial in (720, 120, 24, 6, 2, 1, 1):
        series = series * rest + broadcast(1 / factorial)
    return series * _power_of_two(twos)
