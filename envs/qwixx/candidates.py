"""Writing the observation's fields for each row and candidate in a few vector instructions.

There are three sets of cells: those of the white sum, and of each white die with a color. In each
row, a set's leftmost cell is its candidate. A vector has a lane for each row and candidate, in the
fields' order, and after those a lane for each row of one further set.
"""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dicegym.common.jit import Array
from dicegym.common.simd import vector_at
from .rules import WHOLE_ROW
from .sheets import COLUMNS, ROWS

CANDIDATES = 3
ALL_CANDIDATES = ROWS * CANDIDATES
SKIP_SCALE = 4
Sets = tuple[int, int, int]

_LANES = [(row, index) for row in range(ROWS) for index in range(CANDIDATES)]
_LANES += [(row, CANDIDATES) for row in range(ROWS)]
_WORD = ir.IntType(32)
_WORDS, _FLOATS = (ir.VectorType(kind, len(_LANES)) for kind in (_WORD, ir.FloatType()))
_MANTISSA_BITS = 23


class _Lanes:
    """Spreads the sets over a vector's lanes, and writes vectors into the observation.

    The intrinsic's first arguments must be `out`, the three sets, and the further set.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self._context, self._builder = context, builder
        self._out = signature.args[0], values[0]
        longs = ir.VectorType(ir.IntType(64), CANDIDATES + 1)
        sets = longs(None)
        for index, cells in enumerate([*cgutils.unpack_tuple(builder, values[1]), values[2]]):
            sets = builder.insert_element(sets, cells, _WORD(index))
        # A set's low word holds its first two rows, and after a shift its last two.
        halves = ir.VectorType(_WORD, 2 * longs.count)
        shifted = builder.lshr(sets, longs(2 * COLUMNS))
        pairs = builder.shuffle_vector(
            builder.bitcast(sets, halves),
            builder.bitcast(shifted, halves),
            _WORDS([2 * index + halves.count * (row // 2) for row, index in _LANES]),
        )
        rows = _WORDS([WHOLE_ROW << COLUMNS * (row % 2) for row, _ in _LANES])
        self.cells = builder.and_(pairs, rows)
        self.leftmost = builder.and_(self.cells, builder.neg(self.cells))

    def _pick(self, vector: Any, lanes: list[int]) -> Any:
        return self._builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, len(lanes))(lanes))

    def of_further_set(self, vector: Any) -> Any:
        """Give each lane what `vector` holds for its row of the further set."""
        return self._pick(vector, [ALL_CANDIDATES + row for row, _ in _LANES])

    def write(self, start: Any, numbers: Any, where: Any) -> None:
        """Write a field: `numbers` in the lanes in which `where` is not 0, and 0 in the others."""
        builder = self._builder
        field = builder.select(builder.icmp_signed("!=", where, _WORDS(0)), numbers, _FLOATS(0.0))
        target = vector_at(self._context, builder, *self._out, start, ALL_CANDIDATES)
        builder.store(self._pick(field, list(range(ALL_CANDIDATES))), target, align=1)


def _write_skips(typing: Any, out: Any, sets: Any, open_cells: Any, legal: Any, skips: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _Lanes(context, builder, signature, values)
        # The leftmost cell is a power of two, so as a float its exponent tells the column.
        columns = builder.bitcast(builder.sitofp(lanes.leftmost, _FLOATS), _WORDS)
        skipped = builder.sitofp(builder.sub(columns, lanes.of_further_set(columns)), _FLOATS)
        scaled = builder.fmul(skipped, _FLOATS(1 / (SKIP_SCALE << _MANTISSA_BITS)))
        lanes.write(values[3], _FLOATS(1.0), lanes.cells)
        lanes.write(values[4], scaled, lanes.cells)

    return types.none(out, sets, types.int64, types.int64, types.int64), generate


def _write_special(typing: Any, out: Any, sets: Any, special_cells: Any, special: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _Lanes(context, builder, signature, values)
        hits = builder.and_(lanes.leftmost, lanes.of_further_set(lanes.cells))
        lanes.write(values[3], _FLOATS(1.0), hits)

    return types.none(out, sets, types.int64, types.int64), generate


if TYPE_CHECKING:

    def write_skips(out: Array, sets: Sets, open_cells: int, legal: int, skips: int) -> None:
        """Write the fields that start at `legal` and `skips`. The sets hold open cells only."""

    def write_special(out: Array, sets: Sets, special_cells: int, special: int) -> None:
        """Write the field that starts at `special`."""

else:
    write_skips, write_special = intrinsic(_write_skips), intrinsic(_write_special)
