"""Writing the observation's fields `legal` and `skips` in a few vector instructions."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dicegym.common.jit import Array
from dicegym.common.simd import vector_at
from .sheets import COLUMNS, ROWS

SKIP_SCALE = 4


def _write_skips(typing: Any, out: Any, legal: Any, skips: Any, sets: Any, free: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = [(row, index) for row in range(ROWS) for index in range(len(sets))]
        words, floats = (
            ir.VectorType(kind, len(lanes)) for kind in (ir.IntType(32), ir.FloatType())
        )
        longs = ir.VectorType(ir.IntType(64), len(lanes))

        def spread(vector: Any, picks: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, words(picks))

        given = ir.VectorType(ir.IntType(64), len(sets))(None)
        for index, cells in enumerate(cgutils.unpack_tuple(builder, values[3])):
            given = builder.insert_element(given, cells, ir.IntType(32)(index))
        cells = spread(given, [index for _, index in lanes])
        cells = builder.lshr(cells, longs([COLUMNS * row for row, _ in lanes]))
        columns = builder.and_(builder.trunc(cells, words), words((1 << COLUMNS) - 1))
        used = vector_at(context, builder, free, values[4], values[1].type(0), ROWS)
        used = builder.sitofp(
            spread(builder.load(used, align=1), [row for row, _ in lanes]), floats
        )
        # The lowest bit is a power of two, so as a float its exponent is the cell's column.
        lowest = builder.sitofp(builder.and_(columns, builder.neg(columns)), floats)
        exponent = builder.sub(builder.lshr(builder.bitcast(lowest, words), words(23)), words(127))
        skipped = builder.fsub(builder.sitofp(exponent, floats), used)
        exists = builder.icmp_signed("!=", columns, words(0))
        scaled = builder.fmul(skipped, floats(1 / SKIP_SCALE))
        for start, numbers in ((values[1], floats(1.0)), (values[2], scaled)):
            target = vector_at(context, builder, out, values[0], start, len(lanes))
            builder.store(builder.select(exists, numbers, floats(0.0)), target, align=1)

    return types.none(out, types.int64, types.int64, sets, free), generate


if TYPE_CHECKING:

    def write_skips(out: Array, legal: int, skips: int, sets: tuple[int, ...], free: Array) -> None:
        """For each row and each set of open cells, write if the row has one, and what it skips.

        `legal` and `skips` are where the fields start, and `free` has each row's first free column.
        """

else:
    write_skips = intrinsic(_write_skips)
