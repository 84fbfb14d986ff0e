"""Writing the observation's fields `legal` and `skips` in a few vector instructions."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dicegym.common.jit import Array
from dicegym.common.simd import vector_at
from .rules import WHOLE_ROW
from .sheets import COLUMNS, ROWS

SKIP_SCALE = 4
_MANTISSA_BITS = 23


def _write_skips(typing: Any, out: Any, legal: Any, skips: Any, sets: Any, open_cells: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        # There is a lane for each row of each set, and after those for each row of the open cells.
        lanes = [(row, index) for row in range(ROWS) for index in range(len(sets))]
        written = len(lanes)
        lanes += [(row, len(sets)) for row in range(ROWS)]
        word = ir.IntType(32)
        words, floats = ir.VectorType(word, len(lanes)), ir.VectorType(ir.FloatType(), len(lanes))

        def pick(one: Any, other: Any, places: list[int]) -> Any:
            return builder.shuffle_vector(one, other, ir.VectorType(word, len(places))(places))

        longs = ir.VectorType(ir.IntType(64), len(sets) + 1)
        given = longs(None)
        for index, cells in enumerate([*cgutils.unpack_tuple(builder, values[3]), values[4]]):
            given = builder.insert_element(given, cells, word(index))
        # A set's low word holds its first two rows, and after a shift its last two.
        halves = ir.VectorType(word, 2 * longs.count)
        shifted = builder.lshr(given, longs(2 * COLUMNS))
        places = [2 * index + halves.count * (row // 2) for row, index in lanes]
        pairs = pick(builder.bitcast(given, halves), builder.bitcast(shifted, halves), places)
        cells = builder.and_(pairs, words([WHOLE_ROW << COLUMNS * (row % 2) for row, _ in lanes]))
        # The lowest bit is a power of two, so as a float its exponent tells the leftmost column.
        lowest = builder.sitofp(builder.and_(cells, builder.neg(cells)), floats)
        leftmost = builder.bitcast(lowest, words)
        first_open = pick(leftmost, leftmost, [written + row for row, _ in lanes])
        skipped = builder.sitofp(builder.sub(leftmost, first_open), floats)
        scaled = builder.fmul(skipped, floats(1 / (SKIP_SCALE << _MANTISSA_BITS)))
        exists = builder.icmp_signed("!=", cells, words(0))
        for start, numbers in ((values[1], floats(1.0)), (values[2], scaled)):
            field = builder.select(exists, numbers, floats(0.0))
            target = vector_at(context, builder, out, values[0], start, written)
            builder.store(pick(field, field, list(range(written))), target, align=1)

    return types.none(out, types.int64, types.int64, sets, types.int64), generate


if TYPE_CHECKING:

    def write_skips(
        out: Array, legal: int, skips: int, sets: tuple[int, ...], open_cells: int
    ) -> None:
        """For each row and each subset of `open_cells`, write if the row has one, and its skips.

        `legal` and `skips` are where the fields start.
        """

else:
    write_skips = intrinsic(_write_skips)
