"""A sensible Qwixx player, for any sheet, rules and table.

It guesses each row's final score from the crosses that it has and the cells that are left, and
makes the move, or as the roller the pair of moves, with the best guess. It ends the game when it
leads, and not when it trails.
"""

import numpy as np

from dicegym.agents.base import Inputs, Scripted
from dicegym.common.bitsets import has, lowest, without_lowest
from dicegym.common.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.envs.core.kernels import rules_of
from dicegym.envs.qwixx.lookahead import NOW, after_color, after_white, choices
from dicegym.envs.qwixx.observation import decode_observation
from dicegym.envs.qwixx.rules import COLOR, LAST, PASS, color_crosses, is_over
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS

HARVEST_ALONE, HARVEST_AT_A_TABLE = 0.45, 0.3
"""The share of a row's remaining cells that it expects to cross. Rivals cut a game short."""
DECISIVE = 1e6


@jit_inline
def _row_guess(state: Record, rules: Record, row: int) -> float:
    crosses = float(state.crosses[0, row])
    harvest = HARVEST_ALONE if rules.num_players == 1 else HARVEST_AT_A_TABLE
    if not has(state.closed, row):
        crosses += harvest * COLUMNS * rules.ways_left[row, state.free[0, row]] / 36
    whole = min(int(crosses), LAST + 1)
    step = rules.row_points[whole + 1] - rules.row_points[whole]
    return float(rules.row_points[whole] + step * (crosses - whole))


@jit_function
def _guess(state: Record, rules: Record) -> float:
    if is_over(state, rules):
        lead = np.inf if rules.num_players > 1 else 0.0
        for seat in range(1, rules.num_players):
            lead = min(lead, state.score[0] - state.score[seat])
        return float(state.score[0] + DECISIVE * np.sign(lead))
    guess = -float(rules.penalty_points * state.penalties[0])
    for row in range(ROWS):
        guess += _row_guess(state, rules, row)
    return guess


@jit_inline
def _white_guess(scratch: Array, rules: Record, action: int) -> float:
    state = after_white(scratch, rules, 0, action)
    if state.active != 0 or is_over(state, rules):
        return _guess(state, rules)
    best, colors = -np.inf, color_crosses(state, rules) | 1 << PASS
    while colors:
        best = max(best, _guess(after_color(scratch, rules, state, lowest(colors)), rules))
        colors = without_lowest(colors)
    return best


@kernel
def _play(inputs: Inputs, scratch: Array, actions: Array) -> None:
    observations, masks, rules_array, env_ids = inputs
    for i in range(len(masks)):
        state, rules = scratch[NOW], rules_of(rules_array, env_ids[i])
        decode_observation(observations[i], rules, state)
        best, actions[i], options = -np.inf, PASS, choices(state, rules, masks[i])
        while options:
            action, options = lowest(options), without_lowest(options)
            if state.phase == COLOR:
                guess = _guess(after_color(scratch, rules, state, action), rules)
            else:
                guess = _white_guess(scratch, rules, action)
            if guess > best:
                best, actions[i] = guess, action


class Heuristic(Scripted):
    _kernel = _play
