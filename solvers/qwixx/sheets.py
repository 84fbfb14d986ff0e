"""The solver's compact form of a Qwixx sheet, with its moves and its symmetries.

The future of a row depends only on its first free column and its number of crosses, and not on
which cells were crossed. That gives 56 states for an open row, and one more for a closed row. Here
a *sheet* is an integer that packs the four rows' states into six bits each.
"""

import itertools

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_inline
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.rules import LAST, open_columns, row_and_column
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from dicegym.envs.qwixx.variants.catalog import CLASSIC

BITS = 6
CLOSED = 56
"""The state of a closed row. Its crosses are left out, because their points are already scored."""
SHEETS = 1 << (BITS * ROWS)
ROW_STATES = [(0, 0), *((free, n) for free in range(1, COLUMNS) for n in range(1, free + 1))]
"""The (first free column, crosses) of each open row state, sorted by free column."""
FREE, CROSSES = np.array([*ROW_STATES, (COLUMNS, 0)]).T.copy()
"""The first free column and the number of crosses of each row state, `CLOSED` included."""
FIRST_WITH_FREE = np.searchsorted(FREE, np.arange(COLUMNS + 2))
"""For each first free column, the lowest row state that has it."""


@jit_inline
def row_state(free: int, crosses: int) -> int:
    """Return the state of an open row with this first free column and number of crosses."""
    return int(FIRST_WITH_FREE[free] + max(crosses - 1, 0))


@jit_inline
def row_of(sheet: int, row: int) -> int:
    """Return the state of one row of a sheet."""
    return (sheet >> (BITS * row)) & ((1 << BITS) - 1)


@jit_inline
def exists(sheet: int) -> bool:
    """Return whether an integer is a valid sheet. Six bits can also hold values above `CLOSED`."""
    return max(row_of(sheet, 0), row_of(sheet, 1), row_of(sheet, 2), row_of(sheet, 3)) <= CLOSED


@jit_inline
def closed_rows(sheet: int) -> int:
    """Return the bit set of a sheet's closed rows."""
    closed = 0
    for row in range(ROWS):
        closed |= (row_of(sheet, row) == CLOSED) << row
    return closed


@jit_inline
def open_cells(rules: Record, sheet: int) -> int:
    """Return the bit set of cells that could be crossed, given the right dice."""
    cells = 0
    for row in range(ROWS):
        state = row_of(sheet, row)
        cells |= open_columns(rules, FREE[state], CROSSES[state]) << (COLUMNS * row)
    return cells


@jit_inline
def mark(rules: Record, sheet: int, cell: int) -> tuple[int, int]:
    """Return the sheet after crossing a cell, and the points that the cell's row gains."""
    row, column = row_and_column(cell)
    before = row_of(sheet, row)
    crosses = CROSSES[before]
    after = CLOSED if column == LAST else row_state(column + 1, crosses + 1)
    gain = rules.row_points[crosses + 1 + (column == LAST)] - rules.row_points[crosses]
    return sheet + ((after - before) << (BITS * row)), gain


def symmetries_of(game: Qwixx) -> Array:
    """Return the permutations of the rows that leave the game unchanged.

    The dice are fair, so the game stays the same if the colors are renamed, or if all dice are
    turned over, which maps each number n to 14 - n. A permutation of the rows is a symmetry if it
    has the same effect on the sheet as such a change. Variants with special cells get only the
    identity.
    """
    found = {tuple(range(ROWS))}
    renamings = itertools.permutations(range(4)) if game.kind == CLASSIC else ()
    for colors, turned in itertools.product(renamings, (False, True)):
        rows = [[(colors[c], 14 - n if turned else n) for c, n in row] for row in game.sheet]
        for order in itertools.permutations(range(ROWS)):
            if all(rows[row] == game.sheet[order[row]] for row in range(ROWS)):
                found.add(order)
    return np.array(sorted(found))


@jit_inline
def permuted(sheet: int, order: Array) -> int:
    """Return the sheet with the state of row `i` moved to row `order[i]`."""
    moved = 0
    for row in range(ROWS):
        moved |= row_of(sheet, row) << (BITS * order[row])
    return moved


@jit_inline
def is_canonical(sheet: int, symmetries: Array) -> bool:
    """Return whether a sheet is the smallest integer among its symmetric copies.

    Only these *canonical* sheets are solved. The other copies have the same values.
    """
    for order in symmetries:  # noqa: SIM110 (Numba cannot compile a generator here.)
        if permuted(sheet, order) < sheet:
            return False
    return True
