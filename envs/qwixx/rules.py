"""The rules of Qwixx, as small compiled functions of a state and a rules record.

Cells are numbered `11 * row + column`, and the action with a cell's number crosses that cell. Sets
of cells, rows and actions are *bit sets*: bit i of an integer says whether i is a member. The sheet
is stored as bit sets of cells: one set for each number, and one set for each color. So the legal
moves follow from a few bitwise operations.

A function with the decorator `@in_variants(f)` is compiled only for the larger state that variants
use. In the classic game, a call to that function runs `f` instead.
"""

import numpy as np

from dicegym.common.compiled.bitsets import has, only_if
from dicegym.common.compiled.jit import Array, Record, assume, jit_function, jit_inline
from dicegym.envs.core.kernels import TERMINATED, header
from dicegym.envs.core.rng import below, draw
from dicegym.envs.qwixx.variants.variant_rules import (
    in_variants,
    pop,
    sheet_score,
    special_cells,
    start_variant,
    trigger,
)
from .sheets import COLUMNS, ROWS
from .variants import variant_rules

MAX_PLAYERS = 5
LAST = COLUMNS - 1
PASS = ROWS * COLUMNS
WHITE, COLOR = range(2)
WHOLE_ROW = (1 << COLUMNS) - 1
UNKNOWN_CELLS = 1 << 62
"""A marker bit in `crossed[0]`: the state was decoded from an observation, which does not show the
crossed cells."""
_ROLLS, _FIRST_ROLLER = range(2)  # The ids of two independent random streams.

STATE = np.dtype(
    [
        *header(MAX_PLAYERS),
        ("crossed", "i8", MAX_PLAYERS),  # The bit set of crossed cells.
        ("free", "i1", (MAX_PLAYERS, ROWS)),  # The first column right of the last cross.
        ("crosses", "i1", (MAX_PLAYERS, ROWS)),  # A lock counts as one more cross.
        ("penalties", "i1", MAX_PLAYERS),
        ("closed", "u1"),  # The bit set of closed rows.
        ("dice", "i1", 6),  # White, white, red, yellow, green, blue.
        ("active", "i1"),  # The seat of the player who rolled, called the roller.
        ("phase", "i1"),
        ("active_marked", "u1"),  # Whether the roller has crossed a cell in this turn.
        ("turn", "i4"),
    ],
    align=True,
)
VARIANT_STATE = np.dtype(
    [*((name, STATE[name]) for name in STATE.names or ()), *variant_rules.STATE], align=True
)

RULES = [
    # Indexed by row and column: how many of the 36 rolls of two dice match a cell of the row at or
    # after that column.
    ("ways_left", "i1", (ROWS, COLUMNS + 1)),
    ("cells_of_number", "i8", 13),
    ("cells_of_color", "i8", 4),
    # By set of closed rows: the cells whose colored die is still in the game.
    ("cells_in_play", "i8", 1 << ROWS),
    ("cells_of_open_rows", "i8", 1 << ROWS),  # By set of closed rows.
    # By a row's crosses and first free column: the bit set of columns that may be crossed.
    ("open_columns", "u2", (16, 16)),
    ("removed_dice", "u1", 1 << ROWS),  # By set of closed rows: the bit set of removed colors.
    ("row_points", "i4", 13),
    ("marks_to_lock", "i4"),
    ("locks_to_end", "i4"),
    ("penalties_to_end", "i4"),
    ("penalty_points", "i4"),
    *variant_rules.RULES,
]
"""The fields of the rules record. `Qwixx` computes the lookup tables once for each set of rules."""


@jit_function
def start(state: Record, rules: Record) -> None:
    """Set up a new game: clear the sheets, draw the first roller, and roll the dice."""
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
    """Roll the dice for a new turn.

    All six dice are drawn, removed ones too, so that the rolls do not depend on the play.
    """
    digits = np.uint32(below(draw(state.key, _ROLLS, state.turn), 6**6))
    for die in range(6):
        state.dice[die] = 1 + digits % np.uint32(6)
        digits //= np.uint32(6)
    state.phase = WHITE
    state.active_marked = False


@jit_inline
def roll_if_due(state: Record, rules: Record) -> None:
    """Roll the dice if they have not been rolled yet, which a start state shows by dice of 0."""
    if state.dice[0] == 0:
        _roll(state)


def tabulate_open_columns(marks_to_lock: int) -> Array:
    """Build the table `open_columns` of the rules record.

    The columns right of the last cross are open, but the last column needs enough earlier crosses.
    """
    crosses, free = np.ogrid[:16, :16]
    columns: Array = np.where(crosses >= marks_to_lock, WHOLE_ROW, WHOLE_ROW >> 1)
    return (columns >> free) << free


@jit_inline
def open_columns(rules: Record, free: int, crosses: int) -> int:
    """Return the bit set of columns that may be crossed in a row with this state."""
    return int(np.int64(rules.open_columns[np.uint8(crosses), np.uint8(free)]))


@jit_inline
def open_cells(state: Record, rules: Record, seat: int) -> int:
    """Return the cells that a player could cross now, given the right dice."""
    cells = 0
    for row in range(ROWS):
        columns = open_columns(rules, state.free[seat, row], state.crosses[seat, row])
        cells |= columns << (COLUMNS * row)
    return int(cells & rules.cells_of_open_rows[state.closed])


@jit_inline
def _printed_white_cells(state: Record, rules: Record) -> int:
    """Implement `white_cells` for a fixed sheet."""
    cells: int = rules.cells_of_number[np.uint8(state.dice[0] + state.dice[1])]
    return cells


@in_variants(_printed_white_cells)
def white_cells(state: Record, rules: Record) -> int:
    """Return the cells whose number is the sum of the white dice."""
    if not rules.shuffled:
        return _printed_white_cells(state, rules)
    cells: int = state.cells_of_number[state.dice[0] + state.dice[1]]
    return cells


@jit_inline
def _printed_color_cells(state: Record, rules: Record, white_die: int) -> int:
    """Implement `color_cells` for a fixed sheet."""
    cells = 0
    for color in range(4):
        number = np.uint8(state.dice[white_die] + state.dice[2 + color])
        cells |= rules.cells_of_color[color] & rules.cells_of_number[number]
    return int(cells & rules.cells_in_play[state.closed])


@in_variants(_printed_color_cells)
def color_cells(state: Record, rules: Record, white_die: int) -> int:
    """Return the cells that match this white die plus a colored die that is still in the game."""
    if not rules.shuffled:
        return _printed_color_cells(state, rules, white_die)
    cells = 0
    for row in range(ROWS):  # On a shuffled sheet, each row has the color of its index.
        made = state.cells_of_number[state.dice[white_die] + state.dice[2 + row]]
        cells |= 0 if has(state.closed, row) else made & (WHOLE_ROW << (COLUMNS * row))
    return cells


@jit_inline
def white_crosses(state: Record, rules: Record, seat: int) -> int:
    """Return the cells that a player may cross with the white sum."""
    return white_cells(state, rules) & open_cells(state, rules, seat)


@jit_inline
def color_crosses(state: Record, rules: Record) -> int:
    """Return the cells that the roller may cross with a white and a colored die."""
    fitting = color_cells(state, rules, 0) | color_cells(state, rules, 1)
    return fitting & open_cells(state, rules, state.active)


@jit_inline
def legal_actions(state: Record, rules: Record, seat: int) -> int:
    """Return the bit set of a player's legal actions. Passing is always legal."""
    white = only_if(state.phase == WHITE, white_cells(state, rules))
    colors = color_cells(state, rules, 0) | color_cells(state, rules, 1)
    fitting = white | only_if((state.phase == COLOR) & (seat == state.active), colors)
    crosses = only_if(state.status != TERMINATED, fitting & open_cells(state, rules, seat))
    return crosses | (1 << PASS)


@jit_inline
def row_and_column(cell: int) -> tuple[int, int]:
    """Return `divmod(cell, COLUMNS)`. Unsigned division is faster, as it needs no sign handling."""
    row = np.int64(np.uint8(cell) // np.uint8(COLUMNS))
    return int(row), int(cell - COLUMNS * row)


@jit_inline
def _mark(state: Record, rules: Record, seat: int, cell: int) -> None:
    """Cross one cell and update the score, without any variant's bonus.

    Crossing a row's last cell locks the row: the player gains one more cross, and the row closes
    for everyone.
    """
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
    """Return the cell that a free (bonus) cross marks in a row, or `PASS` if none is allowed."""
    free = int(state.free[seat, row])
    allowed = has(open_columns(rules, free, state.crosses[seat, row]), free)
    return COLUMNS * row + free if allowed and not has(state.closed, row) else PASS


@jit_function
def _follow_chain(state: Record, rules: Record, seat: int, cell: int) -> None:
    """Trigger the special cell that was just crossed, and make the free crosses that result.

    A free cross may land on another special cell. That cell's bonus is applied before any other
    pending free cross is made.
    """
    # Pass the empty stack as an int64. For a literal 0, Numba would compile a second version of
    # `trigger`.
    due = trigger(state, rules, seat, cell, int(np.int64(0)))
    while due:
        due, row = pop(due)
        cell = _free_cell(state, rules, seat, row)
        if cell != PASS:
            _mark(state, rules, seat, cell)
            if has(special_cells(state, rules, seat), cell):
                due = trigger(state, rules, seat, cell, due)


@in_variants(_mark)
def cross(state: Record, rules: Record, seat: int, cell: int) -> None:
    """Cross a cell, apply any bonus that it triggers, and update the score."""
    _mark(state, rules, seat, cell)
    if has(special_cells(state, rules, seat), cell):
        _follow_chain(state, rules, seat, cell)
    state.score[seat] = sheet_score(state, rules, seat)


def _penalise_classic(state: Record, rules: Record, seat: int) -> None:
    state.penalties[seat] += 1
    state.score[seat] -= rules.penalty_points


@in_variants(_penalise_classic)
def penalise(state: Record, rules: Record, seat: int) -> None:
    """Give a player a penalty, and update the score."""
    state.penalties[seat] += 1
    state.score[seat] = sheet_score(state, rules, seat)


@jit_inline
def enough_locks(rules: Record, closed: int) -> bool:
    """Return whether this bit set of closed rows is large enough to end the game."""
    count = 0
    for row in range(ROWS):
        count += has(closed, row)
    return bool(count >= rules.locks_to_end)


@jit_inline
def is_over(state: Record, rules: Record) -> bool:
    """Return whether closed rows or penalties end the game.

    Only the roller's penalties are checked, since no other player can have taken one in this turn.
    """
    assume(state.active >= 0)  # This lets the compiler drop its check for a negative index.
    return (
        enough_locks(rules, state.closed) or state.penalties[state.active] >= rules.penalties_to_end
    )


@jit_inline
def play_color(state: Record, rules: Record, action: int) -> None:
    """Apply the roller's color action. A turn without any cross costs a penalty."""
    if action != PASS:
        cross(state, rules, state.active, action)
    elif not state.active_marked:
        penalise(state, rules, state.active)


@jit_inline
def end(state: Record, rules: Record) -> None:
    """Mark the game as terminated. All players with the best score are winners."""
    state.status = TERMINATED
    best = state.score[0]
    for seat in range(rules.num_players):
        best = max(best, state.score[seat])
    for seat in range(rules.num_players):
        state.winners |= (state.score[seat] == best) << seat


@jit_inline
def play(state: Record, rules: Record, actions: Array) -> None:
    """Play one phase with one action for each seat, then move on to the next phase or end the game.

    White crosses are simultaneous, so a lock by one player does not prevent another player's cross.
    """
    assume(state.active >= 0)  # This lets the compiler drop its checks for negative indices.
    if state.phase == WHITE:
        before = closed = state.closed
        for seat in range(rules.num_players):
            if actions[seat] != PASS:
                # Hide the locks of earlier seats, so that they do not block this seat's free
                # crosses.
                state.closed = before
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
