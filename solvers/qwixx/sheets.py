"""The solver's sheets of solitaire Qwixx: their index, crossing a cell, and their symmetries.

A row's state is its next free column and its crosses, or closed, and a sheet's state packs four
of them into one index.
"""

import itertools

import numpy as np

from dicegym.common.jit import Array, Record, jit_inline
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.rules import LAST, open_columns, row_and_column
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from dicegym.envs.qwixx.variants import CLASSIC

BITS = 6
CLOSED = 56
SHEETS = 1 << (BITS * ROWS)
ROW_STATES = [(0, 0), *((free, n) for free in range(1, COLUMNS) for n in range(1, free + 1))]
FREE, CROSSES = np.array([*ROW_STATES, (COLUMNS, 0)]).T.copy()
FIRST_WITH_FREE = np.searchsorted(FREE, np.arange(COLUMNS + 2))


@jit_inline
def row_state(free: int, crosses: int) -> int:
    return int(FIRST_WITH_FREE[free] + max(crosses - 1, 0))


@jit_inline
def row_of(sheet: int, row: int) -> int:
    return (sheet >> (BITS * row)) & ((1 << BITS) - 1)


@jit_inline
def exists(sheet: int) -> bool:
    """Whether an index stands for a sheet."""
    return max(row_of(sheet, 0), row_of(sheet, 1), row_of(sheet, 2), row_of(sheet, 3)) <= CLOSED


@jit_inline
def closed_rows(sheet: int) -> int:
    closed = 0
    for row in range(ROWS):
        closed |= (row_of(sheet, row) == CLOSED) << row
    return closed


@jit_inline
def open_cells(rules: Record, sheet: int) -> int:
    cells = 0
    for row in range(ROWS):
        state = row_of(sheet, row)
        cells |= open_columns(rules, FREE[state], CROSSES[state]) << (COLUMNS * row)
    return cells


@jit_inline
def mark(rules: Record, sheet: int, cell: int) -> tuple[int, int]:
    """The sheet with one more cross, and the points that its row gains."""
    row, column = row_and_column(cell)
    before = row_of(sheet, row)
    crosses = CROSSES[before]
    after = CLOSED if column == LAST else row_state(column + 1, crosses + 1)
    gain = rules.row_points[crosses + 1 + (column == LAST)] - rules.row_points[crosses]
    return sheet + ((after - before) << (BITS * row)), gain


def symmetries_of(game: Qwixx) -> Array:
    """The orders of the rows that leave the game the same. Special cells allow no other.

    The colors may be renamed, and all dice turned over, which takes a number n to 14 - n.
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
    moved = 0
    for row in range(ROWS):
        moved |= row_of(sheet, row) << (BITS * order[row])
    return moved


@jit_inline
def is_canonical(sheet: int, symmetries: Array) -> bool:
    """Whether the sheet is the one that is solved for its symmetry class."""
    for order in symmetries:  # noqa: SIM110 (Numba compiles no generator.)
        if permuted(sheet, order) < sheet:
            return False
    return True
