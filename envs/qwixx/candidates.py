"""Writes the observation's `legal`, `skips` and `special` fields with a few SIMD instructions.

These fields describe the crosses that the dice offer. The dice offer three sets of cells: the cells
of the white sum, and for each of the two white dice the cells that it makes with a colored die. In
each row, the leftmost cell of a set is that set's *candidate*. So a field has 4 rows times 3
candidates, or 12 numbers.

A 16-lane vector computes a whole field at once. Its first 12 lanes are the candidates, in the
field's order. Its last 4 lanes are the rows of an *extra set* of cells that the candidates are
compared with: the open cells for `skips`, and the special cells for `special`.

The functions here are Numba intrinsics: at compile time, they emit LLVM instructions.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.simd import vector_at
from .rules import WHOLE_ROW
from .sheets import COLUMNS, ROWS

CANDIDATES = 3
ALL_CANDIDATES = ROWS * CANDIDATES
SKIP_SCALE = 4
Sets = tuple[int, int, int]
"""The three sets of cells that the dice offer, each as a bit set."""

_LANES = [(row, index) for row in range(ROWS) for index in range(CANDIDATES)]
_LANES += [(row, CANDIDATES) for row in range(ROWS)]
_WORD = ir.IntType(32)
_WORDS, _FLOATS = (ir.VectorType(kind, len(_LANES)) for kind in (_WORD, ir.FloatType()))
_MANTISSA_BITS = 23


class _Lanes:
    """Emits the code that spreads the sets over the lanes and writes fields of the observation.

    The intrinsic's first three arguments must be `out`, the tuple of three sets, and the extra set.
    In each lane, `cells` holds the bits of one row of one set, and `leftmost` only the lowest of
    those bits.
    """

    def __init__(
        self,
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        self._context, self._builder = context, builder
        self._out = signature.args[0], values[0]
        longs = ir.VectorType(ir.IntType(64), CANDIDATES + 1)
        sets = longs(None)
        for index, cells in enumerate([*cgutils.unpack_tuple(builder, values[1]), values[2]]):
            sets = builder.insert_element(sets, cells, _WORD(index))
        # A lane has 32 bits, but a set has 44 (four rows of 11 cells). So the first two rows are
        # taken from the low 32 bits of the set, and the last two rows from the low 32 bits of a
        # copy that is shifted right by two rows.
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

    def _pick(self, vector: ir.Value, lanes: list[int]) -> ir.Value:
        """Return a vector of the given lanes of `vector`, in that order."""
        return self._builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, len(lanes))(lanes))

    def of_extra_set(self, vector: ir.Value) -> ir.Value:
        """Return a vector in which each lane has the extra set's value in `vector` for its row."""
        return self._pick(vector, [ALL_CANDIDATES + row for row, _ in _LANES])

    def write(self, start: ir.Value, numbers: ir.Value, where: ir.Value) -> None:
        """Write the field at index `start`: `numbers` where `where` is not 0, and 0 elsewhere."""
        builder = self._builder
        field = builder.select(builder.icmp_signed("!=", where, _WORDS(0)), numbers, _FLOATS(0.0))
        target = vector_at(self._context, builder, *self._out, start, ALL_CANDIDATES)
        builder.store(self._pick(field, list(range(ALL_CANDIDATES))), target, align=1)


def _write_skips(
    typing: Context,
    out: types.Array,
    sets: types.UniTuple,
    open_cells: types.Integer,
    legal: types.Integer,
    skips: types.Integer,
) -> tuple[Signature, Callable[..., None]]:
    """Return the signature and the code generator of `write_skips`."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        lanes = _Lanes(context, builder, signature, values)
        # A lane of `leftmost` is a power of two, so its exponent as a float gives the column.
        # Subtracting the bits of two such floats gives their distance in columns, shifted left by
        # the width of the mantissa.
        columns = builder.bitcast(builder.sitofp(lanes.leftmost, _FLOATS), _WORDS)
        skipped = builder.sitofp(builder.sub(columns, lanes.of_extra_set(columns)), _FLOATS)
        scaled = builder.fmul(skipped, _FLOATS(1 / (SKIP_SCALE << _MANTISSA_BITS)))
        lanes.write(values[3], _FLOATS(1.0), lanes.cells)
        lanes.write(values[4], scaled, lanes.cells)

    return types.none(out, sets, types.int64, types.int64, types.int64), generate


def _write_special(
    typing: Context,
    out: types.Array,
    sets: types.UniTuple,
    special_cells: types.Integer,
    special: types.Integer,
) -> tuple[Signature, Callable[..., None]]:
    """Return the signature and the code generator of `write_special`."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> None:
        lanes = _Lanes(context, builder, signature, values)
        hits = builder.and_(lanes.leftmost, lanes.of_extra_set(lanes.cells))
        lanes.write(values[3], _FLOATS(1.0), hits)

    return types.none(out, sets, types.int64, types.int64), generate


if TYPE_CHECKING:

    def write_skips(out: Array, sets: Sets, open_cells: int, legal: int, skips: int) -> None:
        """Write the fields at the indices `legal` and `skips`. `sets` must hold open cells only."""

    def write_special(out: Array, sets: Sets, special_cells: int, special: int) -> None:
        """Write the field at the index `special`: 1 for each candidate that is a special cell."""

else:
    write_skips, write_special = intrinsic(_write_skips), intrinsic(_write_special)
