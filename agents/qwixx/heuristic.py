"""The `heuristic` agent, a reasonable scripted Qwixx player for any rules and number of players.

It estimates each row's final score from the crosses in the row and the cells that are left. It
plays the action with the best estimate, and as the roller it plans both phases together. It ends
the game when it leads, and avoids that when it trails. In the variants, the estimate also includes
what it expects to gain from the steps, boxed cells and pairs that it can still cross.
"""

import numpy as np

from dicegym.agents.bots import Scripted
from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, as_int, assume, jit_function, jit_inline
from dicegym.envs.qwixx.lookahead import NOW, after_color, after_white
from dicegym.envs.qwixx.observation import decode_observation
from dicegym.envs.qwixx.rules import COLOR, LAST, PASS, color_crosses, is_over, row_and_column
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from dicegym.envs.qwixx.variants.catalog import (
    BONUS_A,
    BONUS_B,
    CONNECTED,
    DOUBLE,
    EACH_ROW,
    NO_PENALTIES,
    PAIR_POINTS,
    POINTS,
    TWO_CROSSES,
)
from dicegym.envs.qwixx.variants.variant_rules import (
    TRACK_LENGTH,
    has_pair,
    in_variants,
    special_cells,
    ways_left,
)

SHARE_ALONE, SHARE_WITH_OTHERS = 0.45, 0.3
"""The share of a row's remaining cells that the bot expects to cross. It is lower in multiplayer
games, because opponents end the game sooner."""
SPECIAL_SHARE, MOST_CHANCE = 1.6, 0.9
"""How much likelier the bot is to cross a special cell than a plain one, and the cap on that
probability."""
FREE_CROSS_WORTH = 0.5
"""The value of a free cross, in crosses. It is below 1 because a free cross also uses up a cell."""
PENALTY_SHARE = 0.4
"""The share of its remaining penalties that the bot expects to take."""
DECISIVE = 1e6
"""The bonus for ending the game with a win, and the cost of ending it with a loss."""
_CROSSES_FROM = np.array([[SHARE_ALONE], [SHARE_WITH_OTHERS]]) * COLUMNS * np.arange(128) / 36
"""The lookup table of `_crosses_from`, by solitaire or multiplayer and then by `ways`."""


@jit_inline
def _crosses_from(rules: Record, ways: int) -> float:
    """Return the number of crosses that the bot expects to make in a set of cells.

    `ways` is how many of the 36 rolls of two dice give one of those cells' numbers.
    """
    return float(_CROSSES_FROM[np.uint8(rules.num_players > 1), np.uint8(ways)])


@jit_inline
def _points(rules: Record, crosses: float) -> float:
    """Return a row's score for a fractional number of crosses, by linear interpolation."""
    whole = min(int(crosses), LAST + 1)
    assume(whole >= 0)  # This lets the compiler drop its checks for a negative index.
    step = rules.row_points[whole + 1] - rules.row_points[whole]
    return float(rules.row_points[whole] + step * (crosses - whole))


@jit_inline
def _row_estimate(state: Record, rules: Record, seat: int, row: int, free_crosses: float) -> float:
    """Estimate a row's final score, given the free crosses that it is expected to get."""
    crosses = float(state.crosses[seat, row])
    if not has(state.closed, row):
        ways = ways_left(state, rules, row, state.free[seat, row])
        crosses += _crosses_from(rules, ways) + free_crosses
    return _points(rules, crosses)


def _classic_estimate(state: Record, rules: Record, seat: int) -> float:
    """Implement `_sheet_estimate` for the classic game."""
    estimate = -float(rules.penalty_points * state.penalties[seat])
    for row in range(ROWS):
        estimate += _row_estimate(state, rules, seat, row, 0.0)
    return estimate


@jit_inline
def _chance(state: Record, rules: Record, seat: int, cell: int) -> float:
    """Estimate the probability that the player will still cross this special cell."""
    row, column = row_and_column(cell)
    if has(state.closed, row) or column < state.free[seat, row]:
        return 0.0
    ways = ways_left(state, rules, row, column) - ways_left(state, rules, row, column + 1)
    return min(SPECIAL_SHARE * _crosses_from(rules, ways), MOST_CHANCE)


@jit_inline
def _special_crosses_to_come(state: Record, rules: Record, seat: int) -> float:
    """Estimate how many more special cells the player will cross."""
    expected, cells = 0.0, special_cells(state, rules, seat)
    while cells:
        expected, cells = (
            expected + _chance(state, rules, seat, lowest(cells)),
            without_lowest(cells),
        )
    return expected


@jit_function
def _pair_chance(state: Record, rules: Record, seat: int, pair: int) -> float:
    """Estimate the probability that a pair will be complete at the end of the game."""
    chance = 1.0
    for place in range(2 * pair, 2 * pair + 2):
        if not has(state.pairs[seat], place):
            chance *= _chance(state, rules, seat, rules.pair_cells[place])
    return chance


@in_variants(_classic_estimate)
def _sheet_estimate(state: Record, rules: Record, seat: int) -> float:
    """Estimate a player's final score.

    Free crosses that were already earned are on the sheet. The expected future ones are spread
    evenly over the rows.
    """
    penalties, bonus = float(rules.penalty_points * state.penalties[seat]), 0.0
    free_crosses = doubled = 0.0
    if rules.kind == CONNECTED:
        bonus = _points(
            rules, state.steps_crossed[seat] + _special_crosses_to_come(state, rules, seat)
        )
    elif rules.kind == BONUS_A:
        free_crosses = min(
            _special_crosses_to_come(state, rules, seat), TRACK_LENGTH - state.track[seat]
        )
    elif rules.kind == BONUS_B:
        for pair, crosses in ((TWO_CROSSES, 2), (EACH_ROW, ROWS)):
            if not has_pair(state, seat, pair):
                free_crosses += crosses * _pair_chance(state, rules, seat, pair)
        doubled = _pair_chance(state, rules, seat, DOUBLE)
        bonus = PAIR_POINTS * _pair_chance(state, rules, seat, POINTS)
        waived = _pair_chance(state, rules, seat, NO_PENALTIES)
        to_come = PENALTY_SHARE * (rules.penalties_to_end - state.penalties[seat])
        penalties = (1 - waived) * penalties - waived * to_come * rules.penalty_points
    estimate, least = bonus - penalties, np.inf
    for row in range(ROWS):
        points = _row_estimate(state, rules, seat, row, FREE_CROSS_WORTH * free_crosses / ROWS)
        estimate, least = estimate + points, min(least, points)
    return estimate + doubled * least


@jit_function
def _estimate(state: Record, rules: Record, seat: int) -> float:
    """Rate a state for a player: by the result if the game is over, and otherwise by the sheet."""
    if is_over(state, rules):
        lead = np.inf if rules.num_players > 1 else 0.0
        for other in range(rules.num_players):
            lead = lead if other == seat else min(lead, state.score[seat] - state.score[other])
        return float(state.score[seat] + DECISIVE * np.sign(lead))
    return _sheet_estimate(state, rules, seat)


@jit_inline
def _best_with_a_color(
    scratch: Array, rules: Record, state: Record, colors: int
) -> tuple[float, int]:
    """Return the best estimate among the bit set of color actions `colors`, and its action."""
    best, choice = -np.inf, PASS
    while colors:
        color, colors = lowest(colors), without_lowest(colors)
        estimate = _estimate(after_color(scratch, rules, state, color), rules, as_int(state.active))
        if estimate > best:
            best, choice = estimate, color
    return best, choice


@jit_function
def _choose(state: Record, rules: Record, seat: int, allowed: int, scratch: Array) -> int:
    if state.phase == COLOR:
        return _best_with_a_color(scratch, rules, state, allowed if seat == state.active else 0)[1]
    scratch[NOW], best, choice = state, -np.inf, PASS
    while allowed:
        white, allowed = lowest(allowed), without_lowest(allowed)
        after = after_white(scratch, rules, seat, white)
        if after.active != seat or is_over(after, rules):
            estimate = _estimate(after, rules, seat)
        else:
            colors = color_crosses(after, rules) | (1 << PASS)
            estimate, _ = _best_with_a_color(scratch, rules, after, colors)
        if estimate > best:
            best, choice = estimate, white
    return choice


class Heuristic(Scripted):
    """The scripted agent `heuristic` for Qwixx."""

    compiled_choice, decode = staticmethod(_choose), staticmethod(decode_observation)
