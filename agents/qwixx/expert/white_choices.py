"""Solves the matrix game of the simultaneous white choices in two-player Qwixx.

The rows are the roller's white actions, and the columns are the other player's. An entry is the
outcome in which the roller follows those two actions with the best color action. All values are the
roller's.
"""

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_inline, kernel
from dicegym.envs.qwixx.rules import COLOR
from dicegym.solvers.matrix_games import MATRIX_GAME, solve_matrix
from .outcomes import CHOICES

WORK = np.dtype([*MATRIX_GAME, ("outcomes", "i8", (CHOICES, CHOICES))], align=True)
"""The record in which a matrix game is solved. `outcomes` has each entry's outcome index."""
_TIE_BREAK = 1e-6
"""The weight of a tie-breaking term, which is the sum of an action's payoffs over all replies.

Among actions that are equal against the best reply, it favors those that gain from a mistake.
"""
_NEAR_TIE = 1e-4
"""Log-odds that are this close count as equal.

Equivalent positions, such as mirror images, differ by far less, and only through rounding.
"""


@kernel
def merge_near_ties(ends: Array, values: Array) -> None:
    """Among the outcomes of each state, replace nearly equal values by the first of them.

    The lower action then wins a tie, whatever the rounding errors were.
    """
    start = 0
    for end in ends:
        for i in range(start + 1, end):
            for earlier in range(start, i):
                if abs(values[i] - values[earlier]) < _NEAR_TIE:
                    values[i] = values[earlier]
                    break
        start = end


@jit_inline
def _lay_out(outcomes: Array, values: Array, start: int, end: int, best: Array) -> tuple[int, int]:
    """Arrange the outcomes from `start` to `end` as a matrix, and return the matrix's shape.

    `best[row, column]` gets the index of the outcome with the best color action.
    """
    row = column = -1
    for i in range(start, end):
        if i == start or outcomes[i].white != outcomes[i - 1].white:
            row, column = row + 1, 0
            best[row, column] = i
        elif outcomes[i].others_white != outcomes[i - 1].others_white:
            column += 1
            best[row, column] = i
        elif values[i] > values[best[row, column]]:
            best[row, column] = i
    return row + 1, column + 1


@kernel
def maximin(outcomes: Array, ends: Array, values: Array, works: Array, chosen: Array) -> None:
    """For each state, write the index of the outcome in which both players play maximin.

    A player's maximin action is the one whose worst case is best.
    """
    best, start = works[0].outcomes, 0
    for state, end in enumerate(ends):
        rows, columns = _lay_out(outcomes, values, start, end, best)
        highest, lowest, row, column = -np.inf, np.inf, 0, 0
        for candidate in range(rows):
            worst = np.inf
            for reply in range(columns):
                worst = min(worst, values[best[candidate, reply]])
            if worst > highest:
                highest, row = worst, candidate
        for candidate in range(columns):
            worst = -np.inf
            for reply in range(rows):
                worst = max(worst, values[best[reply, candidate]])
            if worst < lowest:
                lowest, column = worst, candidate
        chosen[state], start = best[row, column], end


@jit_inline
def _find_equilibrium(work: Record, win_probs: Array, rows: int, columns: int) -> None:
    """Solve the matrix game whose outcomes are in `work.outcomes`, with ties broken."""
    best = work.outcomes
    for row in range(rows):
        for column in range(columns):
            after_mistakes = 0.0
            for mistake in range(columns):
                after_mistakes += win_probs[best[row, mistake]]
            for mistake in range(rows):
                after_mistakes += win_probs[best[mistake, column]]
            work.payoffs[row, column] = win_probs[best[row, column]] + _TIE_BREAK * after_mistakes
    solve_matrix(work, rows, columns)


@kernel
def solve_turns(
    states: Array,
    outcomes: Array,
    ends: Array,
    win_probs: Array,
    works: Array,
    probs: Array,
    values: Array,
) -> None:
    """Solve each turn's matrix game, and write seat 0's strategy and action values.

    `probs` gets the probability of each legal action in the equilibrium. `values` gets the action's
    win probability against the other player's equilibrium strategy. Both come from the same
    matrix, so every action that is played has the highest value.
    """
    work, best, start = works[0], works[0].outcomes, 0
    for i, end in enumerate(ends):
        rows, columns = _lay_out(outcomes, win_probs, start, end, best)
        _find_equilibrium(work, win_probs, rows, columns)
        if states[i].active != 0:
            for column in range(columns):
                action, value = outcomes[best[0, column]].others_white, 0.0
                for row in range(rows):
                    value += work.row_probs[row] * (1 - win_probs[best[row, column]])
                probs[i, action], values[i, action] = work.column_probs[column], value
        elif states[i].phase == COLOR:
            probs[i, outcomes[best[0, 0]].color] = 1
            for outcome in range(start, end):
                values[i, outcomes[outcome].color] = win_probs[outcome]
        else:
            for row in range(rows):
                action, value = outcomes[best[row, 0]].white, 0.0
                for column in range(columns):
                    value += work.column_probs[column] * win_probs[best[row, column]]
                probs[i, action], values[i, action] = work.row_probs[row], value
        start = end
