"""Lists the ways in which a turn of two-player Qwixx can go.

An *outcome* of a turn consists of three actions: the roller's white action, the other player's
white action, and the roller's color action. It leads either to the end of the game, or to a
position before the next roll, which the value network evaluates. The *roller* is the active player.
A white action uses the two white dice, and a color action uses one white and one colored die.
"""

import numpy as np

from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, jit_inline, kernel
from dicegym.envs.qwixx.lookahead import NOW, after_color, after_white
from dicegym.envs.qwixx.rules import (
    COLOR,
    LAST,
    PASS,
    WHOLE_ROW,
    color_crosses,
    cross,
    enough_locks,
    is_over,
    white_crosses,
)
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from dicegym.solvers.qwixx.sheets import CLOSED, row_state

CHOICES = ROWS + 1  # The most white actions that a player can have: one in each row, and passing.
MAX_OUTCOMES = CHOICES * CHOICES * (2 * ROWS + 1)
MAX_LEAD = 80
"""Leads are clipped to this many points before the network sees them."""
# The embedding index of a closed row. It follows those of all pairs of open row states.
CLOSED_ROW = CLOSED * CLOSED
INPUTS = ROWS + 2  # One input for each row, one for the penalties and one for the lead.
WHITE_PART, OTHERS_PART, COLOR_PART = range(3)
"""The columns of an `allowed` array, one for each of an outcome's three actions."""
LOCKS = sum(1 << (COLUMNS * row + LAST) for row in range(ROWS))
"""The bit set of the cells that lock a row."""

OUTCOME = np.dtype(
    [
        ("inputs", "i4", INPUTS),
        ("result", "f4"),  # The roller's share of the win, or NaN if the game goes on.
        ("white", "u1"),
        ("others_white", "u1"),
        ("color", "u1"),
        ("white_sum", "u1"),  # Set only by the trainer, which lists outcomes before the roll.
    ],
    align=True,
)


@jit_inline
def _describe(state: Record, roller: int, inputs: Array) -> None:
    """Write the network's inputs (embedding indices) for a state before `roller` rolls."""
    other = 1 - roller
    for row in range(ROWS):
        pair = row_state(state.free[roller, row], state.crosses[roller, row]) * CLOSED
        pair += row_state(state.free[other, row], state.crosses[other, row])
        inputs[row] = CLOSED_ROW if has(state.closed, row) else min(pair, CLOSED_ROW)
    inputs[ROWS] = 4 * min(state.penalties[roller], 3) + min(state.penalties[other], 3)
    lead = state.score[roller] - state.score[other]
    inputs[ROWS + 1] = MAX_LEAD + min(max(lead, -MAX_LEAD), MAX_LEAD)


@jit_inline
def write_outcome(outcome: Record, after: Record, rules: Record) -> None:
    """Fill in an outcome's `inputs` and `result` from the state `after` its three actions.

    The inputs are from the view of the other player, who rolls next.
    """
    roller, other = after.active, 1 - after.active
    _describe(after, other, outcome.inputs)
    share = (1 + np.sign(after.score[roller] - after.score[other])) / 2
    outcome.result = share if is_over(after, rules) else np.nan


@jit_inline
def after_whites(scratch: Array, rules: Record, white: int, others_white: int) -> Record:
    """Return the state after both players' white actions in `scratch[NOW]`."""
    roller = scratch[NOW].active
    both = after_white(scratch, rules, roller, white)
    if others_white != PASS:
        cross(both, rules, 1 - roller, others_white)
    return both


@jit_inline
def roller_may_end(state: Record, rules: Record) -> bool:
    """Return whether the roller might end the game in this turn, given the right colored dice."""
    ends = state.penalties[state.active] + 1 >= rules.penalties_to_end
    for row in range(ROWS):
        if state.crosses[state.active, row] + 1 >= rules.marks_to_lock:
            ends |= enough_locks(rules, state.closed | (1 << row))
    return bool(ends)


@kernel
def list_outcomes(
    states: Array, allowed: Array, rules: Record, scratch: Array, outcomes: Array, ends: Array
) -> None:
    """Write the outcomes of all states into `outcomes`. Those of state i end at index `ends[i]`.

    `allowed[i]` holds three bit sets, which restrict the three actions. A state's outcomes are
    sorted by the roller's white action, then by the other's, and then by the color action.
    """
    count = 0
    for i, state in enumerate(states):
        scratch[NOW] = state
        roller, other = state.active, 1 - state.active
        whites = others_whites = 1 << PASS
        if state.phase != COLOR:
            whites = _narrowed(white_crosses(state, rules, roller), allowed[i, WHITE_PART])
            others_whites = _narrowed(white_crosses(state, rules, other), allowed[i, OTHERS_PART])
        while whites:
            white, whites, replies = lowest(whites), without_lowest(whites), others_whites
            while replies:
                reply, replies = lowest(replies), without_lowest(replies)
                both = after_whites(scratch, rules, white, reply)
                over = is_over(both, rules)
                colors = 0 if over else color_crosses(both, rules) & allowed[i, COLOR_PART]
                if state.phase != COLOR:  # In the color phase, every legal action needs a value.
                    colors = nearest(colors)
                colors = _narrowed(colors, allowed[i, COLOR_PART])
                while colors:
                    outcome = outcomes[count]
                    outcome.white, outcome.others_white, outcome.color = (
                        white,
                        reply,
                        lowest(colors),
                    )
                    after = both if over else after_color(scratch, rules, both, outcome.color)
                    write_outcome(outcome, after, rules)
                    colors, count = without_lowest(colors), count + 1
        ends[i] = count


@jit_inline
def nearest(crosses: int) -> int:
    """Keep only the leftmost of these crosses in each row, and any cross that locks a row.

    A cross further right earns the same points and skips more cells, so it is never better.
    """
    kept = crosses & LOCKS
    for row in range(ROWS):
        in_row = crosses & (WHOLE_ROW << (COLUMNS * row))
        kept |= in_row & -in_row
    return kept


@jit_inline
def _narrowed(crosses: int, allowed: int) -> int:
    """Return the allowed actions among these crosses and passing. If none is allowed, pass."""
    return (crosses | (1 << PASS)) & allowed or 1 << PASS
