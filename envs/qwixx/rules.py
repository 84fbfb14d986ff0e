"""The rules of Qwixx.

Action `11 * row + column` crosses a cell, and a set of cells is the bits of an integer. The sheet
is two arrays of such sets: the cells of each number, and of each color.

A function marked `in_variants` is the variants' form of the classic one that it names.
"""

import numpy as np

from dicegym.common.bitsets import has, only_if
from dicegym.common.jit import Array, Record, assume, jit_function, jit_inline
from dicegym.envs.core.kernels import TERMINATED, header
from dicegym.envs.core.rng import below, draw
from . import variant_rules
from .sheets import COLUMNS, ROWS
from .variant_rules import in_variants, pop, sheet_score, special_cells, start_variant, trigger

MAX_PLAYERS = 5
LAST = COLUMNS - 1
PASS = ROWS * COLUMNS
WHITE, COLOR = range(2)
WHOLE_ROW = (1 << COLUMNS) - 1
UNKNOWN_CELLS = 1 << 62
"""Among the crossed cells of a state that goes back to an observation, which does not show them."""
_ROLLS, _FIRST_ROLLER = range(2)  # RNG streams.

STATE = np.dtype(
    [
        *header(MAX_PLAYERS),
        ("crossed", "i8", MAX_PLAYERS),  # A set of cells.
        ("free", "i1", (MAX_PLAYERS, ROWS)),  # The column after the last cross.
        ("crosses", "i1", (MAX_PLAYERS, ROWS)),  # The lock counts as one.
        ("penalties", "i1", MAX_PLAYERS),
        ("closed", "u1"),  # A set of rows.
        ("dice", "i1", 6),  # White, white, red, yellow, green, blue.
        ("active", "i1"),
        ("phase", "i1"),
        ("active_marked", "u1"),
        ("turn", "i4"),
    ],
    align=True,
)
VARIANT_STATE = np.dtype(
    [*((name, STATE[name]) for name in STATE.names or ()), *variant_rules.STATE], align=True
)

RULES = [
    ("ways_left", "i1", (ROWS, COLUMNS + 1)),  # Of 36 for two dice, to hit a cell from a column on.
    ("cells_of_number", "i8", 13),
    ("cells_of_color", "i8", 4),
    ("cells_in_play", "i8", 1 << ROWS),  # For each set of closed rows, the cells of dice left.
    ("cells_of_open_rows", "i8", 1 << ROWS),  # For each set of closed rows.
    ("open_columns", "u2", (16, 16)),  # By a row's crosses and its first free column.
    ("removed_dice", "u1", 1 << ROWS),  # For each set of closed rows, a set of colors.
    ("row_points", "i4", 13),
    ("marks_to_lock", "i4"),
    ("locks_to_end", "i4"),
    ("penalties_to_end", "i4"),
    ("penalty_points", "i4"),
    *variant_rules.RULES,
]


@jit_function
def start(state: Record, rules: Record) -> None:
    for seat in range(rules.num_players):
        state.crossed[seat] = state.penalties[seat] = 0
        state.score[seat] = ROWS * rules.row_points[0]
        for row in range(ROWS):
            state.free[seat, row] = state.crosses[seat, row] = 0
    state.closed = state.turn = 0
    state.active = below(draw(state.key, _FIRST_ROLLER, 0), rules.num_players)
    start_variant(state, rules)
    _roll(state)


@jit_inline
def _roll(state: Record) -> None:
    """All six dice are drawn, removed ones too, so that the rolls do not depend on the play."""
    digits = np.uint32(below(draw(state.key, _ROLLS, state.turn), 6**6))
    for die in range(6):
        state.dice[die] = 1 + digits % np.uint32(6)
        digits //= np.uint32(6)
    state.phase = WHITE
    state.active_marked = False


def tabulate_open_columns(marks_to_lock: int) -> Array:
    """The columns right of the last cross are open. The last one needs enough earlier crosses."""
    crosses, free = np.ogrid[:16, :16]
    columns: Array = np.where(crosses >= marks_to_lock, WHOLE_ROW, WHOLE_ROW >> 1)
    return (columns >> free) << free


@jit_inline
def open_columns(rules: Record, free: int, crosses: int) -> int:
    return int(np.int64(rules.open_columns[np.uint8(crosses), np.uint8(free)]))


@jit_inline
def open_cells(state: Record, rules: Record, seat: int) -> int:
    cells = 0
    for row in range(ROWS):
        columns = open_columns(rules, state.free[seat, row], state.crosses[seat, row])
        cells |= columns << (COLUMNS * row)
    return int(cells & rules.cells_of_open_rows[state.closed])


@jit_inline
def _printed_white_cells(state: Record, rules: Record) -> int:
    cells: int = rules.cells_of_number[np.uint8(state.dice[0] + state.dice[1])]
    return cells


@in_variants(_printed_white_cells)
def white_cells(state: Record, rules: Record) -> int:
    """The cells that the sum of the white dice fits."""
    if not rules.shuffled:
        return _printed_white_cells(state, rules)
    cells: int = state.cells_of_number[state.dice[0] + state.dice[1]]
    return cells


@jit_inline
def _printed_color_cells(state: Record, rules: Record, white_die: int) -> int:
    cells = 0
    for color in range(4):
        number = np.uint8(state.dice[white_die] + state.dice[2 + color])
        cells |= rules.cells_of_color[color] & rules.cells_of_number[number]
    return int(cells & rules.cells_in_play[state.closed])


@in_variants(_printed_color_cells)
def color_cells(state: Record, rules: Record, white_die: int) -> int:
    """The cells that one white die makes with a colored die that is still in the game."""
    if not rules.shuffled:
        return _printed_color_cells(state, rules, white_die)
    cells = 0
    for row in range(ROWS):  # On a shuffled sheet, each row has the color of its index.
        made = state.cells_of_number[state.dice[white_die] + state.dice[2 + row]]
        cells |= 0 if has(state.closed, row) else made & (WHOLE_ROW << (COLUMNS * row))
    return cells


@jit_inline
def white_crosses(state: Record, rules: Record, seat: int) -> int:
    return white_cells(state, rules) & open_cells(state, rules, seat)


@jit_inline
def color_crosses(state: Record, rules: Record) -> int:
    fitting = color_cells(state, rules, 0) | color_cells(state, rules, 1)
    return fitting & open_cells(state, rules, state.active)


@jit_inline
def legal_actions(state: Record, rules: Record, seat: int) -> int:
    white = only_if(state.phase == WHITE, white_cells(state, rules))
    colors = color_cells(state, rules, 0) | color_cells(state, rules, 1)
    fitting = white | only_if((state.phase == COLOR) & (seat == state.active), colors)
    crosses = only_if(state.status != TERMINATED, fitting & open_cells(state, rules, seat))
    return crosses | (1 << PASS)


@jit_inline
def row_and_column(cell: int) -> tuple[int, int]:
    """`divmod`, but unsigned, which spares the handling of negative numbers."""
    row = np.int64(np.uint8(cell) // np.uint8(COLUMNS))
    return int(row), int(cell - COLUMNS * row)


@jit_inline
def _mark(state: Record, rules: Record, seat: int, cell: int) -> None:
    """Cross a cell. The last of a row locks it: one more cross, and it closes for everyone."""
    row, column = row_and_column(cell)
    locks = column == LAST
    before = np.uint8(state.crosses[seat, row])
    state.crossed[seat] |= 1 << cell
    state.free[seat, row] = column + 1
    state.crosses[seat, row] = before + 1 + locks
    state.closed |= locks << row
    state.score[seat] += rules.row_points[before + 1 + locks] - rules.row_points[before]
    state.active_marked |= seat == state.active


@jit_inline
def _free_cell(state: Record, rules: Record, seat: int, row: int) -> int:
    """The cell that a free cross takes in a row, or `PASS` if that cross is lost."""
    free = int(state.free[seat, row])
    allowed = has(open_columns(rules, free, state.crosses[seat, row]), free)
    return COLUMNS * row + free if allowed and not has(state.closed, row) else PASS


@jit_function
def _follow_chain(state: Record, rules: Record, seat: int, cell: int) -> None:
    """Make the free crosses of a special cell. Each one's own bonus comes before the next."""
    due = trigger(state, rules, seat, cell, int(np.int64(0)))  # A literal would compile it twice.
    while due:
        due, row = pop(due)
        cell = _free_cell(state, rules, seat, row)
        if cell != PASS:
            _mark(state, rules, seat, cell)
            if has(special_cells(state, rules, seat), cell):
                due = trigger(state, rules, seat, cell, due)


@in_variants(_mark)
def cross(state: Record, rules: Record, seat: int, cell: int) -> None:
    """Cross a cell, with all that follows from it."""
    _mark(state, rules, seat, cell)
    if has(special_cells(state, rules, seat), cell):
        _follow_chain(state, rules, seat, cell)
    state.score[seat] = sheet_score(state, rules, seat)


def _penalise_classic(state: Record, rules: Record, seat: int) -> None:
    state.penalties[seat] += 1
    state.score[seat] -= rules.penalty_points


@in_variants(_penalise_classic)
def penalise(state: Record, rules: Record, seat: int) -> None:
    state.penalties[seat] += 1
    state.score[seat] = sheet_score(state, rules, seat)


@jit_inline
def enough_locks(rules: Record, closed: int) -> bool:
    count = 0
    for row in range(ROWS):
        count += has(closed, row)
    return bool(count >= rules.locks_to_end)


@jit_inline
def is_over(state: Record, rules: Record) -> bool:
    """Only the active player can have taken a penalty since this was last asked."""
    assume(state.active >= 0)  # This spares the check for a negative index.
    return (
        enough_locks(rules, state.closed) or state.penalties[state.active] >= rules.penalties_to_end
    )


@jit_inline
def play_color(state: Record, rules: Record, action: int) -> None:
    """The active player's second choice. A turn without a cross costs a penalty."""
    if action != PASS:
        cross(state, rules, state.active, action)
    elif not state.active_marked:
        penalise(state, rules, state.active)


@jit_inline
def end(state: Record, rules: Record) -> None:
    state.status = TERMINATED
    best = state.score[0]
    for seat in range(rules.num_players):
        best = max(best, state.score[seat])
    for seat in range(rules.num_players):
        state.winners |= (state.score[seat] == best) << seat


@jit_inline
def play(state: Record, rules: Record, actions: Array) -> None:
    """One phase. White crosses were all legal before it, so a lock stops none of them."""
    assume(state.active >= 0)  # This spares the checks for a negative index.
    if state.phase == WHITE:
        before = closed = state.closed
        for seat in range(rules.num_players):
            if actions[seat] != PASS:
                state.closed = before  # Nor does it stop another player's free crosses.
                cross(state, rules, seat, actions[seat])
                closed |= state.closed
        state.closed = closed
    else:
        play_color(state, rules, actions[state.active])

    if is_over(state, rules):
        end(state, rules)
    elif state.phase == WHITE:
        state.phase = COLOR
    else:
        state.active = state.active + 1 if state.active + 1 < rules.num_players else 0
        state.turn += 1
        _roll(state)
