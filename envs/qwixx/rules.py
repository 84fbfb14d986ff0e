"""The rules of Qwixx.

Action `11 * row + column` crosses a cell, and a set of cells is the bits of an integer. The sheet
is two tables of such sets: the cells of each number, and of each colour and number.
"""

import numpy as np

from dicegym.common.bitsets import has
from dicegym.common.jit import Array, Record, helper
from dicegym.envs.core.kernels import TERMINATED, header
from dicegym.envs.core.rng import below, draw

from .sheets import COLUMNS, ROWS

MAX_PLAYERS = 5
LAST = COLUMNS - 1
PASS = ROWS * COLUMNS
WHITE, COLOR = range(2)
WHOLE_ROW = (1 << COLUMNS) - 1
_ROLLS, _FIRST_ROLLER = range(2)  # Streams of chance.

GAME = np.dtype(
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

RULES = [
    ("ways_left", "i1", (ROWS, COLUMNS + 1)),  # Of 36 for two dice, to hit a cell from a column on.
    ("cells_of_number", "i8", 13),
    ("cells_of_colour", "i8", (4, 13)),
    ("removed_dice", "u1", 1 << ROWS),  # For each set of closed rows, a set of colours.
    ("row_points", "i4", 13),
    ("marks_to_lock", "i4"),
    ("locks_to_end", "i4"),
    ("penalties_to_end", "i4"),
    ("penalty_points", "i4"),
]


@helper
def start(game: Record, rules: Record) -> None:
    for seat in range(rules.num_players):
        game.crossed[seat] = game.penalties[seat] = 0
        game.score[seat] = ROWS * rules.row_points[0]
        for row in range(ROWS):
            game.free[seat, row] = game.crosses[seat, row] = 0
    game.closed = game.turn = 0
    game.active = below(draw(game.key, _FIRST_ROLLER, 0), rules.num_players)
    _roll(game)


@helper
def _roll(game: Record) -> None:
    """All six dice are drawn, removed ones too, so that the rolls do not depend on the play."""
    digits = np.uint32(below(draw(game.key, _ROLLS, game.turn), 6**6))
    for die in range(6):
        game.dice[die] = 1 + digits % np.uint32(6)
        digits //= np.uint32(6)
    game.phase = WHITE
    game.active_marked = False


@helper
def open_columns(rules: Record, free: int, crosses: int) -> int:
    """The columns right of the last cross. The last one needs enough earlier crosses."""
    columns = WHOLE_ROW if crosses >= rules.marks_to_lock else WHOLE_ROW >> 1
    return columns >> free << free


@helper
def open_cells(game: Record, rules: Record, seat: int) -> int:
    cells = 0
    for row in range(ROWS):
        columns = open_columns(rules, game.free[seat, row], game.crosses[seat, row])
        cells |= (0 if has(game.closed, row) else columns) << COLUMNS * row
    return cells


@helper
def white_cells(game: Record, rules: Record) -> int:
    """The cells that the sum of the white dice fits."""
    cells: int = rules.cells_of_number[game.dice[0] + game.dice[1]]
    return cells


@helper
def color_cells(game: Record, rules: Record, white_die: int) -> int:
    """The cells that one white die makes with a coloured die that is still in the game."""
    cells = 0
    for colour in range(4):
        made = rules.cells_of_colour[colour, game.dice[white_die] + game.dice[2 + colour]]
        cells |= 0 if has(rules.removed_dice[game.closed], colour) else made
    return cells


@helper
def white_crosses(game: Record, rules: Record, seat: int) -> int:
    return white_cells(game, rules) & open_cells(game, rules, seat)


@helper
def color_crosses(game: Record, rules: Record) -> int:
    fitting = color_cells(game, rules, 0) | color_cells(game, rules, 1)
    return fitting & open_cells(game, rules, game.active)


@helper
def legal_actions(game: Record, rules: Record, seat: int) -> int:
    if game.status == TERMINATED or (game.phase == COLOR and seat != game.active):
        return 1 << PASS
    if game.phase == WHITE:
        return 1 << PASS | white_crosses(game, rules, seat)
    return 1 << PASS | color_crosses(game, rules)


@helper
def row_and_column(cell: int) -> tuple[int, int]:
    """`divmod`, but unsigned, which spares the handling of negative numbers."""
    row = np.int64(np.uint8(cell) // np.uint8(COLUMNS))
    return int(row), int(cell - COLUMNS * row)


@helper
def cross(game: Record, rules: Record, seat: int, cell: int) -> None:
    """Cross a cell. The last of a row locks it: one more cross, and it closes for everyone."""
    row, column = row_and_column(cell)
    locks = column == LAST
    before = game.crosses[seat, row]
    game.crossed[seat] |= 1 << cell
    game.free[seat, row] = column + 1
    game.crosses[seat, row] = before + 1 + locks
    game.closed |= locks << row
    game.score[seat] += rules.row_points[before + 1 + locks] - rules.row_points[before]
    game.active_marked |= seat == game.active


@helper
def penalise(game: Record, rules: Record, seat: int) -> None:
    game.penalties[seat] += 1
    game.score[seat] -= rules.penalty_points


@helper
def enough_locks(rules: Record, closed: int) -> bool:
    count = 0
    for row in range(ROWS):
        count += has(closed, row)
    return bool(count >= rules.locks_to_end)


@helper
def is_over(game: Record, rules: Record) -> bool:
    """Only the active player can have taken a penalty since this was last asked."""
    return enough_locks(rules, game.closed) or game.penalties[game.active] >= rules.penalties_to_end


@helper
def play_color(game: Record, rules: Record, action: int) -> None:
    """The active player's second choice. A turn without a cross costs a penalty."""
    if action != PASS:
        cross(game, rules, game.active, action)
    elif not game.active_marked:
        penalise(game, rules, game.active)


@helper
def _end(game: Record, rules: Record) -> None:
    game.status = TERMINATED
    best = game.score[0]
    for seat in range(rules.num_players):
        best = max(best, game.score[seat])
    for seat in range(rules.num_players):
        game.winners |= (game.score[seat] == best) << seat


@helper
def play(game: Record, rules: Record, actions: Array) -> None:
    """One phase. White crosses were all legal before it, so a lock stops none of them."""
    if game.phase == WHITE:
        for seat in range(rules.num_players):
            if actions[seat] != PASS:
                cross(game, rules, seat, actions[seat])
    else:
        play_color(game, rules, actions[game.active])

    if is_over(game, rules):
        _end(game, rules)
    elif game.phase == WHITE:
        game.phase = COLOR
    else:
        game.active = game.active + 1 if game.active + 1 < rules.num_players else 0
        game.turn += 1
        _roll(game)
