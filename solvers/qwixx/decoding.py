"""Decodes a user's observations of solitaire Qwixx, and checks that the solver has their values."""

from dicegym.common.compiled.bitsets import has
from dicegym.common.compiled.jit import Array, Record, jit_inline, kernel
from dicegym.envs.qwixx.possible import read_observation
from dicegym.envs.qwixx.sheets import ROWS
from dicegym.envs.qwixx.variants.catalog import BONUS_B, CLASSIC
from dicegym.envs.qwixx.variants.variant_rules import in_variants
from .sheets import BITS, CLOSED, row_state
from .table import ValueTable


@jit_inline
def sheet_of(state: Record) -> int:
    """Return the sheet of seat 0 in an env's state, packed into an integer (see `sheets`)."""
    sheet = 0
    for row in range(ROWS):
        index = row_state(state.free[0, row], state.crosses[0, row])
        sheet |= (CLOSED if has(state.closed, row) else min(index, CLOSED)) << (BITS * row)
    return sheet


def _always(state: Record, rules: Record, table: ValueTable) -> bool:
    return True


@in_variants(_always)
def _has_a_value(state: Record, rules: Record, table: ValueTable) -> bool:
    """Return whether the table has an entry for this sheet with these steps or this track."""
    if rules.kind in (CLASSIC, BONUS_B):
        return True
    entry = table.layout[sheet_of(state)]
    return bool(entry.low <= state.steps_crossed[0] + state.track[0] <= entry.high)


@kernel
def decode_all(
    observations: Array, rules: Record, table: ValueTable, states: Array, reachable: Array
) -> None:
    """Decode each observation into `states`, and record in `reachable` whether it is valid.

    An observation is valid if its state can occur, its dice are rolled, and the table has its
    value.
    """
    for i, state in enumerate(states):
        possible = read_observation(observations[i], rules, state) and state.dice[0] > 0
        reachable[i] = possible and _has_a_value(state, rules, table)
