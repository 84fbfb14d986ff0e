"""Decodes a user's Qwixx observation, and checks that it shows a state that a game can reach.

The simulator and the solver use this check to reject observations that were made under other rules,
or that were modified.
"""

from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, jit_inline
from dicegym.envs.qwixx.variants.catalog import BONUS_B, CONNECTED
from dicegym.envs.qwixx.variants.variant_rules import in_variants, special_cells
from .observation import decode_observation
from .rules import UNKNOWN_CELLS, WHITE, WHOLE_ROW, end, is_over, row_and_column
from .sheets import COLUMNS, ROWS


@jit_inline
def _rows_are_possible(state: Record, rules: Record) -> bool:
    """Check that crosses, locks, closed rows and penalties agree with each other."""
    locked = 0
    for seat in range(rules.num_players):
        for row in range(ROWS):
            free, crosses = state.free[seat, row], state.crosses[seat, row]
            locked |= (free == COLUMNS) << row
            if (free > 0) != (crosses > 0):
                return False
            # A locked row has the required crosses, plus one for its last cell and one for the
            # lock.
            if free == COLUMNS and crosses < rules.marks_to_lock + 2:
                return False
        if seat != state.active and state.penalties[seat] >= rules.penalties_to_end:
            return False
    return bool(locked == state.closed)


@jit_inline
def _special_cells_fit(state: Record, rules: Record, seat: int) -> bool:
    """Check that a player's crossed steps or pair cells agree with each row's rightmost cross.

    If a row's rightmost cross is on a special cell, the state must count that cell as crossed. A
    special cell further to the right cannot have been crossed.
    """
    cells, fewest, most = special_cells(state, rules, seat), 0, 0
    while cells:
        cell, cells = lowest(cells), without_lowest(cells)
        row, column = row_and_column(cell)
        last_cross = state.free[seat, row] - 1
        fewest, most = fewest + (column == last_cross), most + (column <= last_cross)
        if rules.kind == BONUS_B and column >= last_cross:
            is_crossed = has(state.pairs[seat], rules.place_in_pairs[cell])
            if is_crossed != (column == last_cross):
                return False
    return bool(rules.kind != CONNECTED or fewest <= state.steps_crossed[seat] <= most)


def _has_no_variant(state: Record, rules: Record) -> bool:
    return True


@in_variants(_has_no_variant)
def _variant_is_possible(state: Record, rules: Record) -> bool:
    """Check the special cells, and that each row of a shuffled sheet has all eleven numbers."""
    possible = True
    for number in range(2, 13 if rules.shuffled else 0):
        for row in range(ROWS):
            possible &= state.cells_of_number[number] & (WHOLE_ROW << (COLUMNS * row)) != 0
    for seat in range(rules.num_players):
        possible &= _special_cells_fit(state, rules, seat)
    return possible


@jit_inline
def read_observation(observation: Array, rules: Record, state: Record) -> bool:
    """Decode an observation into `state`, and return whether that state can occur.

    Unlike `decode_observation`, this also recognizes finished games and states before a roll.
    """
    decode_observation(observation, rules, state)
    state.crossed[0] = UNKNOWN_CELLS
    over = is_over(state, rules)
    if over:
        end(state, rules)
    starts_a_turn = state.phase == WHITE and not over
    if starts_a_turn and observation[rules.at.dice] == 0:
        for die in range(6):
            state.dice[die] = 0
    rollers_crosses = 0
    for row in range(ROWS):
        rollers_crosses += state.crosses[state.active, row]
    if state.active_marked and (starts_a_turn or not rollers_crosses):
        return False
    return _rows_are_possible(state, rules) and _variant_is_possible(state, rules)
