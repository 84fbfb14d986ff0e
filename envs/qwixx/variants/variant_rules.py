"""The compiled rules that Qwixx variants add: steps, boxed cells, pairs and shuffled sheets.

`variants` explains these terms. Variants use a state with more fields than the classic state. Numba
picks a function's classic or variant form by the type of the state (see `in_variants`), so the
classic game neither runs nor compiles any of this code.
"""

from collections.abc import Callable

import numpy as np

from dicegym.common.compiled.bitsets import has
from dicegym.common.compiled.jit import (
    Array,
    Function,
    Record,
    jit_by_field,
    jit_function,
    jit_inline,
)
from dicegym.envs.core.rng import Bits, below, draw
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from .catalog import (
    BONUS_A,
    BONUS_B,
    CONNECTED,
    DOUBLE,
    EACH_ROW,
    NO_PENALTIES,
    PAIR_POINTS,
    PAIRS,
    POINTS,
    STEPS,
    TRACK,
    TWO_CROSSES,
)

SEATS = len(STEPS)
TRACK_LENGTH = len(TRACK)
NO_ROW = ROWS
_SHEET = 2  # The id of the random stream that deals sheets. rules.py uses 0 and 1.
_BITS_PER_ROW = 3

STATE = [
    # The index of each player's layout in `STEPS`, which equals the player's seat in the real game.
    # A state that was decoded from an observation puts the observer in seat 0, so there the layout
    # can differ from the seat.
    ("step_sheet", "i1", SEATS),
    ("steps_crossed", "i1", SEATS),
    ("track", "i1", SEATS),  # How many fields of the track are used up or skipped.
    ("pairs", "i2", SEATS),  # The bit set of crossed pair cells. Bits 2k and 2k + 1 are pair k.
    # The next three fields describe this episode's sheet, if the sheet is shuffled. For a fixed
    # sheet, the rules record has fields with the same names.
    ("numbers", "i1", ROWS * COLUMNS),
    ("ways_left", "i1", (ROWS, COLUMNS + 1)),
    ("cells_of_number", "i8", 13),
]
"""The fields that variants add to the state."""

RULES = [
    ("kind", "i1"),  # An index into KINDS.
    ("shuffled", "?"),
    ("observe_rules", "?"),
    ("special_cells", "i8", SEATS),  # By `step_sheet`: the bit set of special cells.
    ("track_rows", "i1", TRACK_LENGTH),  # By field of the track: the row of its free cross.
    ("pair_cells", "i1", 2 * len(PAIRS)),  # By bit of the state's `pairs`: the cell.
    ("place_in_pairs", "i1", ROWS * COLUMNS),  # By cell: its bit in the state's `pairs`.
    ("numbers", "i1", ROWS * COLUMNS),
    ("colors", "i1", ROWS * COLUMNS),
]
"""The fields that variants add to the rules record."""


def in_variants(classic: Callable[..., object]) -> Callable[[Function], Function]:
    """Return a decorator like `jit_inline`, for a function that only variants need.

    If the function is called with a classic state, Numba compiles `classic` in its place.
    """
    return jit_by_field("step_sheet", classic)


@jit_inline
def special_cells(state: Record, rules: Record, seat: int) -> int:
    """Return the bit set of a player's steps, boxed cells or pair cells."""
    cells: int = rules.special_cells[np.uint8(state.step_sheet[seat])]
    return cells


@jit_inline
def has_pair(state: Record, seat: int, pair: int) -> bool:
    """Return whether a player has crossed both cells of a pair."""
    return bool(((state.pairs[seat] >> (2 * pair)) & 3) == 3)


@jit_inline
def sheet_score(state: Record, rules: Record, seat: int) -> int:
    """Return the score that a player would have if the game ended now."""
    score, fewest = 0, np.uint8(state.crosses[seat, 0])
    for row in range(ROWS):
        crosses = np.uint8(state.crosses[seat, row])
        score, fewest = score + rules.row_points[crosses], min(fewest, crosses)
    if rules.kind == CONNECTED:
        score += rules.row_points[state.steps_crossed[seat]]
    score += has_pair(state, seat, DOUBLE) * rules.row_points[fewest]
    score += has_pair(state, seat, POINTS) * PAIR_POINTS
    penalties = 0 if has_pair(state, seat, NO_PENALTIES) else state.penalties[seat]
    return int(score - penalties * rules.penalty_points)


@jit_inline
def push(due: int, row: int) -> int:
    """Push a row onto `due`, the stack of rows with a pending free cross, and return the stack.

    Kernels cannot allocate, so the stack is one integer with three bits per row. It is 0 if empty.
    """
    return due if row == NO_ROW else (due << _BITS_PER_ROW) | (row + 1)


@jit_inline
def pop(due: int) -> tuple[int, int]:
    """Return the stack without its top row, and that row."""
    return due >> _BITS_PER_ROW, (due & ((1 << _BITS_PER_ROW) - 1)) - 1


@jit_inline
def next_field(state: Record, rules: Record, seat: int) -> int:
    """Return a player's next field of the track, skipping the fields of closed rows.

    The result is `TRACK_LENGTH` if no field is left.
    """
    field = int(state.track[seat])
    while field < TRACK_LENGTH and has(state.closed, rules.track_rows[field]):
        field += 1
    return field


@jit_inline
def _use_field(state: Record, rules: Record, seat: int) -> int:
    """Use up the track's next field. Return its row, or `NO_ROW` if no field is left."""
    field = next_field(state, rules, seat)
    state.track[seat] = min(field + 1, TRACK_LENGTH)
    return int(rules.track_rows[field]) if field < TRACK_LENGTH else NO_ROW


@jit_inline
def _shortest_open_row(state: Record, seat: int) -> int:
    """Return the topmost open row with the fewest crosses, or `NO_ROW` if all are closed."""
    shortest, fewest = NO_ROW, COLUMNS + 1
    for row in range(ROWS):
        if not has(state.closed, row) and state.crosses[seat, row] < fewest:
            shortest, fewest = row, state.crosses[seat, row]
    return shortest


@jit_function
def trigger(state: Record, rules: Record, seat: int, cell: int, due: int) -> int:
    """Update the state for a special cell that was just crossed.

    Return the stack `due`, with the rows of the free crosses that the cell earns pushed onto it.
    """
    if rules.kind == CONNECTED:
        state.steps_crossed[seat] = min(state.steps_crossed[seat] + 1, COLUMNS)
    elif rules.kind == BONUS_A:
        due = push(due, _use_field(state, rules, seat))
    elif rules.kind == BONUS_B:
        state.pairs[seat] |= 1 << rules.place_in_pairs[cell]
        pair = rules.place_in_pairs[cell] // 2
        if pair == TWO_CROSSES and has_pair(state, seat, pair):
            row = _shortest_open_row(state, seat)
            due = push(push(due, row), row)
        elif pair == EACH_ROW and has_pair(state, seat, pair):
            for row in range(ROWS - 1, -1, -1):
                due = push(due, row)
    return due


@jit_inline
def shuffle_numbers(key: Bits, numbers: Array) -> None:
    """Put 2 to 12 into each row in a uniformly random order, by inside-out Fisher-Yates."""
    for row in range(ROWS):
        first = COLUMNS * row
        for column in range(COLUMNS):
            other = below(draw(key, _SHEET, first + column), column + 1)
            numbers[first + column] = numbers[first + other]
            numbers[first + other] = 2 + column


@jit_function
def index_numbers(state: Record) -> None:
    """Compute a shuffled sheet's `cells_of_number` and `ways_left` from `state.numbers`."""
    for number in range(13):
        state.cells_of_number[number] = 0
    for row in range(ROWS):
        ways = state.ways_left[row, COLUMNS] = 0
        for column in range(COLUMNS - 1, -1, -1):
            cell = COLUMNS * row + column
            state.cells_of_number[np.uint8(state.numbers[cell])] |= 1 << cell
            ways += 6 - abs(state.numbers[cell] - 7)
            state.ways_left[row, column] = ways


def _start_classic(state: Record, rules: Record) -> None:
    pass


@in_variants(_start_classic)
def start_variant(state: Record, rules: Record) -> None:
    """Reset the variant's fields for a new game, and deal a sheet if it is shuffled."""
    for seat in range(rules.num_players):
        state.step_sheet[seat] = seat
        state.steps_crossed[seat] = state.track[seat] = state.pairs[seat] = 0
        state.score[seat] = sheet_score(state, rules, seat)
    if rules.shuffled:
        shuffle_numbers(state.key, state.numbers)
        index_numbers(state)


def _printed_ways_left(state: Record, rules: Record, row: int, column: int) -> int:
    return int(rules.ways_left[row, np.uint8(column)])


@in_variants(_printed_ways_left)
def ways_left(state: Record, rules: Record, row: int, column: int) -> int:
    """Count the rolls of two dice, out of 36, that match a row's cell at or after `column`."""
    ways = state.ways_left if rules.shuffled else rules.ways_left
    return int(ways[row, np.uint8(column)])
