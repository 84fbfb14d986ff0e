"""Functions for compiled code that move numbers between the lanes of SIMD vectors.

They emit LLVM's `shufflevector`, which the compiler turns into each processor's own instructions.
"""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from dicegym.common.compiled.jit import Lowering, Values
from dicegym.common.compiled.simd import vector_at
from dicegym.common.compiled.vectors import SIMD_WIDTH, Vector, constructors

BUNDLE = 4
"""A *bundle* is this many vectors side by side, which are computed as one wide vector."""
load_bundle, broadcast_bundle = constructors(BUNDLE * SIMD_WIDTH)


def _shuffle(
    builder: ir.IRBuilder, one: ir.Value, other: ir.Value, lanes: Sequence[int]
) -> ir.Value:
    """Pick lanes by their index. The lanes of `other` are numbered after those of `one`."""
    return builder.shuffle_vector(one, other, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


@intrinsic  # type: ignore[untyped-decorator]
def repeat(typing_context: Context, vector: Vector) -> Lowering:
    """Make a bundle of copies of a vector."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        return _shuffle(builder, values[0], values[0], [*range(SIMD_WIDTH)] * BUNDLE)

    return Vector(BUNDLE * SIMD_WIDTH)(vector), generate


@intrinsic  # type: ignore[untyped-decorator]
def transpose(
    typing_context: Context,
    source: types.Array,
    source_starts: types.Array,
    source_offset: types.Integer,
    target: types.Array,
    target_starts: types.Array,
    target_offset: types.Integer,
) -> Lowering:
    """Transpose a square of `SIMD_WIDTH` vectors from one contiguous float32 array into another.

    In either array, vector i starts at the flat index `starts[i] + offset`.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, values: Values
    ) -> ir.Value:
        def pointers(kinds: Sequence[types.Array], arguments: Values) -> list[ir.Value]:
            array, starts, offset = arguments
            first = context.make_array(kinds[1])(context, builder, starts).data
            places = (builder.load(builder.gep(first, [offset.type(i)])) for i in range(SIMD_WIDTH))
            return [
                vector_at(context, builder, kinds[0], array, builder.add(at, offset), SIMD_WIDTH)
                for at in places
            ]

        rows = [builder.load(at, align=4) for at in pointers((source, source_starts), values[:3])]
        # Interleaving the first half of the rows with the second half rotates the bits of each
        # number's (row, lane) index by one. So four such rounds swap the row with the lane.
        half = SIMD_WIDTH // 2
        zipped = [lane + side for lane in range(SIMD_WIDTH) for side in (0, SIMD_WIDTH)]
        for _round in range(half.bit_length()):
            rows = [
                _shuffle(builder, rows[row], rows[row + half], lanes)
                for row in range(half)
                for lanes in (zipped[:SIMD_WIDTH], zipped[SIMD_WIDTH:])
            ]
        for row, at in zip(rows, pointers((target, target_starts), values[3:]), strict=True):
            builder.store(row, at, align=4)
        return context.get_dummy_value()

    arguments = source, source_starts, types.int64, target, target_starts, types.int64
    return types.void(*arguments), generate
