"""A sensible Qwixx player, for any sheet, rules and number of players.

It estimates each row's final score from the crosses that it has and the cells that are left, and
makes the move, or as the roller the pair of moves, with the best estimate. It ends the game when
it leads, and not when it trails.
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
from dicegym.envs.qwixx.variant_rules import ways_left

SHARE_ALONE, SHARE_WITH_OTHERS = 0.45, 0.3
"""The share of a row's remaining cells that it expects to cross. Opponents cut a game short."""
DECISIVE = 1e6


@jit_inline
def _row_estimate(state: Record, rules: Record, row: int) -> float:
    crosses = float(state.crosses[0, row])
    share = SHARE_ALONE if rules.num_players == 1 else SHARE_WITH_OTHERS
    if not has(state.closed, row):
        crosses += share * COLUMNS * ways_left(state, rules, row, state.free[0, row]) / 36
    whole = min(int(crosses), LAST + 1)
    step = rules.row_points[whole + 1] - rules.row_points[whole]
    return float(rules.row_points[whole] + step * (crosses - whole))


@jit_function
def _estimate(state: Record, rules: Record) -> float:
    if is_over(state, rules):
        lead = np.inf if rules.num_players > 1 else 0.0
        for seat in range(1, rules.num_players):
            lead = min(lead, state.score[0] - state.score[seat])
        return float(state.score[0] + DECISIVE * np.sign(lead))
    estimate = -float(rules.penalty_points * state.penalties[0])
    for row in range(ROWS):
        estimate += _row_estimate(state, rules, row)
    return estimate


@jit_inline
def _white_estimate(scratch: Array, rules: Record, action: int) -> float:
    state = after_white(scratch, rules, 0, action)
    if state.active != 0 or is_over(state, rules):
        return _estimate(state, rules)
    best, colors = -np.inf, color_crosses(state, rules) | (1 << PASS)
    while colors:
        best = max(best, _estimate(after_color(scratch, rules, state, lowest(colors)), rules))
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
                estimate = _estimate(after_color(scratch, rules, state, action), rules)
            else:
                estimate = _white_estimate(scratch, rules, action)
            if estimate > best:
                best, actions[i] = estimate, action


class Heuristic(Scripted):
    _kernel = _play
