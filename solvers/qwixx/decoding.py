"""From a user's observations of solitaire Qwixx to states, and whether a game can reach those."""

from dicegym.common.bitsets import has
from dicegym.common.jit import Array, Record, jit_inline, kernel
from dicegym.envs.core.kernels import PLAYING, TERMINATED
from dicegym.envs.qwixx.observation import decode_observation
from dicegym.envs.qwixx.rules import WHITE, is_over, row_and_column
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from dicegym.envs.qwixx.variant_rules import in_variants
from dicegym.envs.qwixx.variants import BONUS_B, CLASSIC
from .sheets import BITS, CLOSED, row_state
from .table import ValueTable


@jit_inline
def sheet_of(state: Record) -> int:
    """The solver's index of seat 0's sheet."""
    sheet = 0
    for row in range(ROWS):
        index = row_state(state.free[0, row], state.crosses[0, row])
        sheet |= (CLOSED if has(state.closed, row) else min(index, CLOSED)) << (BITS * row)
    return sheet


def _has_no_special_cells(state: Record, rules: Record, table: ValueTable) -> bool:
    return True


@in_variants(_has_no_special_cells)
def _special_cells_fit(state: Record, rules: Record, table: ValueTable) -> bool:
    """Whether the steps, the track or the pairs can go with the rows."""
    if rules.kind == CLASSIC:
        return True
    if rules.kind != BONUS_B:
        entry = table.layout[sheet_of(state)]
        return bool(entry.low <= state.steps_crossed[0] + state.track[0] <= entry.high)
    for place in range(len(table.pairs)):
        row, column = row_and_column(table.pairs[place])
        last_cross = state.free[0, row] - 1
        if column >= last_cross and has(state.pairs[0], place) != (column == last_cross):
            return False
    return True


@jit_inline
def _is_reachable(state: Record, rules: Record, table: ValueTable) -> bool:
    for row in range(ROWS):
        free, crosses = state.free[0, row], state.crosses[0, row]
        locked = free == COLUMNS
        if locked != has(state.closed, row) or (free > 0) != (crosses > 0):
            return False
        if locked and crosses < rules.marks_to_lock + 2:  # With the last cell, and the lock.
            return False
    before_any_cross = sheet_of(state) == 0 or (state.phase == WHITE and state.status == PLAYING)
    if state.active_marked and before_any_cross:
        return False
    return _special_cells_fit(state, rules, table)


@kernel
def decode_all(
    observations: Array, rules: Record, table: ValueTable, states: Array, reachable: Array
) -> None:
    for i, state in enumerate(states):
        decode_observation(observations[i], rules, state)
        state.status = TERMINATED if is_over(state, rules) else PLAYING
        reachable[i] = _is_reachable(state, rules, table)
