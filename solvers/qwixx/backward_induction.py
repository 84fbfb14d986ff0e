"""Solitaire Qwixx, solved by backward induction.

A row's state is its next free column and its crosses, or closed, and a sheet's state packs four
of them into one index. `values[sheet, penalties]` is the points still to come under best play,
before the roll. Every cross uses up columns, so sheets are solved from the fullest to the empty.
"""

import itertools

import numpy as np

from dicegym.common.bitsets import has, lowest, without_lowest
from dicegym.common.jit import Array, Record, jit_inline, kernel
from dicegym.common.parallel import all_cores
from dicegym.common.progress import progress_bar
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.rules import LAST, PASS, enough_locks, open_columns, row_and_column
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS

FOLLOWED_RULES = {"sheet", "marks_to_lock", "locks_to_end", "row_points"}
FOLLOWED_RULES |= {"penalties_to_end", "penalty_points"}
BITS = 6
CLOSED = 56
SHEETS = 1 << (BITS * ROWS)
ROW_STATES = [(0, 0), *((free, n) for free in range(1, COLUMNS) for n in range(1, free + 1))]
_FREE, _CROSSES = np.array([*ROW_STATES, (COLUMNS, 0)]).T.copy()
_FIRST_WITH_FREE = np.searchsorted(_FREE, np.arange(COLUMNS + 2))
_ALL_FACES = (1 << 24) - 1  # Six bits for each colored die.
_WAYS = np.array([(two & 63).bit_count() * (two >> 6).bit_count() for two in range(1 << 12)], "u1")

_WORK = np.dtype(
    [
        ("faces", "i8", (7, PASS)),  # For a white die and a cell: the colored faces that make it.
        ("cells_of_dice", "i8", 16),  # For a set of removed dice: the cells of the other colors.
        ("alone", "f4", PASS),
        ("worth", "f4", PASS),
        ("ranked", "i8", PASS),
    ],
    align=True,
)


@jit_inline
def row_state(free: int, crosses: int) -> int:
    return int(_FIRST_WITH_FREE[free] + max(crosses - 1, 0))


@jit_inline
def _row(sheet: int, row: int) -> int:
    return (sheet >> (BITS * row)) & ((1 << BITS) - 1)


@jit_inline
def _closed_rows(sheet: int) -> int:
    closed = 0
    for row in range(ROWS):
        closed |= (_row(sheet, row) == CLOSED) << row
    return closed


@jit_inline
def _open_cells(rules: Record, sheet: int) -> int:
    cells = 0
    for row in range(ROWS):
        state = _row(sheet, row)
        cells |= open_columns(rules, _FREE[state], _CROSSES[state]) << (COLUMNS * row)
    return cells


@jit_inline
def _cross(rules: Record, sheet: int, cell: int) -> tuple[int, int]:
    """The sheet after a cross, and the points that it gains."""
    row, column = row_and_column(cell)
    before = _row(sheet, row)
    crosses = _CROSSES[before]
    after = CLOSED if column == LAST else row_state(column + 1, crosses + 1)
    gain = rules.row_points[crosses + 1 + (column == LAST)] - rules.row_points[crosses]
    return sheet + ((after - before) << (BITS * row)), gain


@jit_inline
def _color_cells(rules: Record, work: Record, sheet: int) -> int:
    closed = _closed_rows(sheet)
    if enough_locks(rules, closed):
        return 0
    return int(_open_cells(rules, sheet) & work.cells_of_dice[rules.removed_dice[closed]])


@jit_inline
def _mean_of_best(work: Record, count: int, floor: float, white: int, other: int) -> float:
    """The mean over the colored dice of the best cell that they make, or `floor` if none.

    Going down the ranked cells, each is the best for the rolls that make it and no better one.
    """
    left, ways, total = _ALL_FACES, 6**4, 0.0
    for cell in work.ranked[:count]:
        left &= ~(work.faces[white, cell] | work.faces[other, cell])
        still = np.int64(_WAYS[left & 4095]) * _WAYS[left >> 12]
        total += work.worth[cell] * (ways - still)
        ways = still
    return (total + floor * ways) / 6**4


@jit_inline
def _rank(work: Record, cells: int, floor: float) -> int:
    """Sort the cells that are worth more than `floor`, best first, and count them."""
    count = 0
    while cells:
        cell, cells = lowest(cells), without_lowest(cells)
        if work.worth[cell] > floor:
            place = count
            while place > 0 and work.worth[work.ranked[place - 1]] < work.worth[cell]:
                work.ranked[place] = work.ranked[place - 1]
                place -= 1
            work.ranked[place] = cell
            count += 1
    return count


@jit_inline
def _value(rules: Record, work: Record, values: Array, sheet: int, penalties: int) -> float:
    """A turn uses one colored die at most, so given the white dice the four are independent."""
    reachable, usable = _open_cells(rules, sheet), _color_cells(rules, work, sheet)
    cells = reachable
    while cells:
        cell, cells = lowest(cells), without_lowest(cells)
        after, gain = _cross(rules, sheet, cell)
        work.alone[cell] = gain + values[after, penalties]
    goes_on = penalties + 1 < rules.penalties_to_end
    after_penalty = (values[sheet, penalties + 1] if goes_on else 0.0) - rules.penalty_points

    total = 0.0
    for white_sum in range(2, 13):
        # `worth`: for each color cross, the best turn that ends with it. `floor`: with none.
        floor, candidates = after_penalty, usable
        for cell in range(PASS):
            work.worth[cell] = work.alone[cell] if has(usable, cell) else -np.inf
        whites = reachable & rules.cells_of_number[white_sum]
        while whites:
            white, whites = lowest(whites), without_lowest(whites)
            floor = max(floor, work.alone[white])
            crossed, gained = _cross(rules, sheet, white)
            cells = _color_cells(rules, work, crossed)
            candidates |= cells
            while cells:
                cell, cells = lowest(cells), without_lowest(cells)
                after, gain = _cross(rules, crossed, cell)
                work.worth[cell] = max(work.worth[cell], gained + gain + values[after, penalties])
        count = _rank(work, candidates, floor)
        for white in range(max(1, white_sum - 6), white_sum // 2 + 1):
            orders = 1 if 2 * white == white_sum else 2
            total += orders * _mean_of_best(work, count, floor, white, white_sum - white)
    return total / 36


@jit_inline
def _permuted(sheet: int, order: Array) -> int:
    permuted = 0
    for row in range(ROWS):
        permuted |= _row(sheet, row) << (BITS * order[row])
    return permuted


@jit_inline
def _is_canonical(rules: Record, sheet: int, symmetries: Array) -> bool:
    for order in symmetries:
        if _permuted(sheet, order) < sheet:
            return False
    return not enough_locks(rules, _closed_rows(sheet))


@kernel
def _solve_level(
    lasts: Array, level: int, rules: Record, template: Array, symmetries: Array, values: Array
) -> None:
    """Solve the sheets with `level` columns used up, whose last row's state is among `lasts`."""
    work = template[lasts[0]]
    for last in lasts:
        for middle in range(1 << (2 * BITS)):
            second, third = _row(middle, 0), _row(middle, 1)
            if max(second, third) > CLOSED:
                continue
            free = level - _FREE[last] - _FREE[second] - _FREE[third]
            if not 0 <= free <= COLUMNS:
                continue
            for first in range(_FIRST_WITH_FREE[free], _FIRST_WITH_FREE[free + 1]):
                sheet = first | (middle << BITS) | (last << (3 * BITS))
                if _is_canonical(rules, sheet, symmetries):
                    for penalties in range(rules.penalties_to_end - 1, -1, -1):
                        value = _value(rules, work, values, sheet, penalties)
                        for order in symmetries:
                            values[_permuted(sheet, order), penalties] = value


@kernel
def _list_distinct(rules: Record, symmetries: Array, sheets: Array) -> int:
    count = 0
    for sheet in range(SHEETS):
        exists = max(_row(sheet, 0), _row(sheet, 1), _row(sheet, 2), _row(sheet, 3)) <= CLOSED
        if exists and _is_canonical(rules, sheet, symmetries):
            sheets[count] = sheet
            count += 1
    return count


@kernel
def _unpack(sheets: Array, packed: Array, symmetries: Array, values: Array) -> None:
    for order in symmetries:
        for index, sheet in enumerate(sheets):
            for penalties in range(packed.shape[1]):
                values[_permuted(sheet, order), penalties] = packed[index, penalties]


def symmetries_of(game: Qwixx) -> Array:
    """The orders of the rows that leave the game the same.

    The colors may be renamed, and all dice turned over, which takes a number n to 14 - n.
    """
    found = set()
    for colors, turned in itertools.product(itertools.permutations(range(4)), (False, True)):
        rows = [[(colors[c], 14 - n if turned else n) for c, n in row] for row in game.sheet]
        for order in itertools.permutations(range(ROWS)):
            if all(rows[row] == game.sheet[order[row]] for row in range(ROWS)):
                found.add(order)
    return np.array(sorted(found))


def bytes_needed(game: Qwixx) -> int:
    return int(SHEETS * game.rules["penalties_to_end"] * 4)


def _distinct_sheets(game: Qwixx) -> Array:
    sheets = np.empty(SHEETS, np.int32)
    return sheets[: _list_distinct(game.rules_record, symmetries_of(game), sheets)]


def solve(game: Qwixx, progress: bool) -> Array:
    """The values of one sheet from each symmetry class, for `unpack`."""
    work = np.zeros(CLOSED + 1, _WORK)  # A thread takes the one of its first state.
    for cell, (color, number) in enumerate(itertools.chain(*game.sheet)):
        for white in range(max(1, number - 6), min(6, number - 1) + 1):
            work["faces"][:, white, cell] = 1 << (6 * color + number - white - 1)
        work["cells_of_dice"] |= (((np.arange(16) >> color) & 1) == 0) << np.int64(cell)
    values = np.zeros((SHEETS, game.rules["penalties_to_end"]), np.float32)
    arguments = game.rules_record, work, symmetries_of(game), values
    per_row = np.bincount(_FREE)
    sizes = np.convolve(np.convolve(per_row, per_row), np.convolve(per_row, per_row))
    with all_cores() as parallel_map, progress_bar("solve", sizes.sum(), progress) as advance:
        for level in reversed(range(len(sizes))):
            parallel_map(_solve_level, np.arange(CLOSED + 1), level, *arguments)
            advance(sizes[level:].sum())
    packed: Array = values[_distinct_sheets(game)]
    return packed


def unpack(game: Qwixx, packed: Array) -> Array:
    values = np.zeros((SHEETS, packed.shape[1]), np.float32)
    _unpack(_distinct_sheets(game), packed, symmetries_of(game), values)
    return values
