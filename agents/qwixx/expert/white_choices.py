"""The two players of Qwixx choose for the white sum at once, which makes a matrix game.

Its rows are the roller's white actions and its columns the other's. Each entry is the plan with the
roller's best color action after both. Values are the roller's.
"""

import numpy as np

from dicegym.common.jit import Array, helper, kernel
from dicegym.envs.qwixx.rules import COLOR
from dicegym.solvers.matrix_games import MATRIX_GAME, solve_matrix

from .outcomes import CHOICES

WORK = np.dtype([*MATRIX_GAME, ("plans", "i8", (CHOICES, CHOICES))], align=True)
_SLIPS = 1e-6
"""Of choices that are equal against best play, it prefers the one that gains from a slip."""


@helper
def _lay_out(plans: Array, values: Array, start: int, end: int, best: Array) -> tuple[int, int]:
    """Put one game's entries in `best`, and return its shape."""
    row = column = -1
    for i in range(start, end):
        if i == start or plans[i].white != plans[i - 1].white:
            row, column = row + 1, 0
            best[row, column] = i
        elif plans[i].others_white != plans[i - 1].others_white:
            column += 1
            best[row, column] = i
        elif values[i] > values[best[row, column]]:
            best[row, column] = i
    return row + 1, column + 1


@kernel
def choose_safely(plans: Array, ends: Array, values: Array, works: Array, chosen: Array) -> None:
    """For each game, the plan in which each player picks the action with the best worst case."""
    best, start = works[0].plans, 0
    for game, end in enumerate(ends):
        rows, columns = _lay_out(plans, values, start, end, best)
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
        chosen[game], start = best[row, column], end


@kernel
def mix(games: Array, plans: Array, ends: Array, chances: Array, works: Array, odds: Array) -> None:
    """Fill in the odds of seat 0's actions, in each game's equilibrium."""
    work, best, start = works[0], works[0].plans, 0
    for i, end in enumerate(ends):
        rows, columns = _lay_out(plans, chances, start, end, best)
        for row in range(rows):
            for column in range(columns):
                after_slips = 0.0
                for slip in range(columns):
                    after_slips += chances[best[row, slip]]
                for slip in range(rows):
                    after_slips += chances[best[slip, column]]
                work.payoffs[row, column] = chances[best[row, column]] + _SLIPS * after_slips
        solve_matrix(work, rows, columns)
        if games[i].active != 0:
            for column in range(columns):
                odds[i, plans[best[0, column]].others_white] = work.column_odds[column]
        elif games[i].phase == COLOR:
            odds[i, plans[best[0, 0]].color] = 1
        else:
            for row in range(rows):
                odds[i, plans[best[row, 0]].white] = work.row_odds[row]
        start = end
