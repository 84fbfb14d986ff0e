"""A scripted Qwixx baseline.

It plays the moves of the genetic bot of ly0va/qwixxer, whose weights these are, and is written
from a description of that bot. docs/agents.md gives the description.
"""

import numpy as np

from dicegym.agents.base import Scripted
from dicegym.common.bitsets import has, lowest, without_lowest
from dicegym.common.errors import InputError
from dicegym.common.jit import Array, Record, as_int, jit_function, jit_inline
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.core.game import Game
from dicegym.envs.qwixx.lookahead import NOW, after_color, after_white
from dicegym.envs.qwixx.observation import decode_observation
from dicegym.envs.qwixx.rules import (
    COLOR,
    PASS,
    WHOLE_ROW,
    color_cells,
    enough_locks,
    open_cells,
    white_crosses,
)
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS

# An option is ranked by the rule that applies to it, then by its value under that rule.
DROPPED, BY_WORTH, SECOND_RULE, FIRST_RULE = range(4)
Rank = tuple[int, float]


@jit_inline
def _worth(state: Record, seat: int) -> float:
    weighted = squares = skipped = 0.0
    for row in range(ROWS):
        crosses, free = state.crosses[seat, row], state.free[seat, row]
        squares += crosses * crosses
        if not has(state.closed, row):
            weighted += (6 - abs(5 - free)) / 36 * (crosses + 1)
            skipped += free - crosses
    worth = 0.490852 * weighted - 0.869245 * state.penalties[seat]
    return float(np.rint((worth + 0.018462 * squares - 0.056006 * skipped) * 1e9))


@jit_inline
def _ends(state: Record, rules: Record, seat: int, closing: int) -> bool:
    """`closing` is the set of rows that others are about to lock."""
    return enough_locks(rules, state.closed | closing) or (
        state.penalties[seat] >= rules.penalties_to_end
    )


@jit_inline
def _color_cross(state: Record, rules: Record, index: int) -> int:
    """The color crosses by row, the first white die before the second; `PASS` if there is none."""
    row, white_die = divmod(index, 2)
    cells = color_cells(state, rules, white_die) & open_cells(state, rules, state.active)
    return lowest((cells & (WHOLE_ROW << (COLUMNS * row))) | (1 << PASS))


@jit_inline
def _white_cross(state: Record, rules: Record, seat: int, row: int) -> int:
    return lowest(
        (white_crosses(state, rules, seat) & (WHOLE_ROW << (COLUMNS * row))) | (1 << PASS)
    )


@jit_function
def _best_opponent_score(scratch: Array, rules: Record, seat: int) -> float:
    """The best score that another player has or, in the white phase, could have after it."""
    state, best = scratch[NOW], -np.inf
    for other in range(rules.num_players):
        if other != seat:
            best = max(best, state.score[other])
            crosses = 0 if state.phase == COLOR else white_crosses(state, rules, other)
            while crosses:
                best = max(best, after_white(scratch, rules, other, lowest(crosses)).score[other])
                crosses = without_lowest(crosses)
    return best


@jit_function
def _one_cross(scratch: Array, rules: Record, seat: int, allowed: int) -> int:
    state = scratch[NOW]
    opponent = _best_opponent_score(scratch, rules, seat)
    best, choice = (DROPPED, np.inf), PASS
    crosses = 2 * ROWS if state.phase == COLOR else ROWS
    for index in range(crosses + 1):
        if index == crosses:
            action = PASS
        elif state.phase == COLOR:
            action = _color_cross(state, rules, index)
        else:
            action = _white_cross(state, rules, seat, index)
        if (action == PASS and index < crosses) or not has(allowed, action):
            continue
        if state.phase == COLOR:
            after = after_color(scratch, rules, state, action)
        else:
            after = after_white(scratch, rules, seat, action)
        ends, score = _ends(after, rules, seat, 0), float(after.score[seat])
        if after.closed != state.closed and not ends:
            rank = FIRST_RULE, score
        elif ends and score > opponent:
            rank = SECOND_RULE, score
        else:
            rank = DROPPED if ends and score < opponent else BY_WORTH, _worth(after, seat)
        if rank >= best:
            best, choice = rank, action
    return choice


@jit_function
def _plan_rank(plan: Record, rules: Record, closing: int, opponent: float, locks: bool) -> Rank:
    """`locks`: the plan's white cross locks a row without ending the game."""
    ends, score = _ends(plan, rules, plan.active, closing), float(plan.score[plan.active])
    if ends and score > opponent:
        return FIRST_RULE, score
    if ends and score < opponent:
        return DROPPED, 0.0
    return (SECOND_RULE, 0.0) if locks else (BY_WORTH, _worth(plan, plan.active))


@jit_inline
def _better(rank: Rank, best: Rank) -> bool:
    """Ties go to the last plan listed, but under the second rule to the first."""
    return rank > best if rank[0] == SECOND_RULE else rank >= best


@jit_inline
def _plan_both(scratch: Array, rules: Record, seat: int, allowed: int) -> int:
    state = scratch[NOW]
    opponent, closing = -np.inf, 0
    for offset in range(1, rules.num_players):
        other = seat_after(seat, offset, rules.num_players)
        after = after_white(scratch, rules, other, _one_cross(scratch, rules, other, as_int(-1)))
        opponent, closing = max(opponent, after.score[other]), closing | after.closed
    ends_anyway = enough_locks(rules, state.closed | closing)

    # Plans without a white cross. They all pass now, so only the best of them matters.
    first = state if ends_anyway else after_color(scratch, rules, state, PASS)
    best, choice = _plan_rank(first, rules, closing, opponent, False), PASS
    for index in range(0 if ends_anyway else 2 * ROWS):
        plan = after_color(scratch, rules, state, _color_cross(state, rules, index))
        rank = _plan_rank(plan, rules, closing, opponent, False)
        if rank > best:
            best = rank

    for with_color in (False, True):
        for row in range(ROWS):
            white = _white_cross(state, rules, seat, row)
            if white == PASS or not has(allowed, white):
                continue
            after = after_white(scratch, rules, seat, white)
            ends = _ends(after, rules, seat, closing)
            locks = after.closed != state.closed and not ends
            for index in range((0 if ends else 2 * ROWS) if with_color else 1):
                color = _color_cross(after, rules, index) if with_color else PASS
                if with_color and color == PASS:
                    continue
                plan = after_color(scratch, rules, after, color)
                rank = _plan_rank(plan, rules, closing, opponent, locks)
                if rank[0] != DROPPED and _better(rank, best):
                    best, choice = rank, white
    return choice


@jit_function
def _choose(state: Record, rules: Record, seat: int, allowed: int, scratch: Array) -> int:
    scratch[NOW] = state
    if state.active == seat and state.phase != COLOR:
        return _plan_both(scratch, rules, seat, allowed)
    return _one_cross(scratch, rules, seat, allowed)


class Genetic(Scripted):
    compiled_choice, decode = staticmethod(_choose), staticmethod(decode_observation)
    other_rules = "refuses"

    def __init__(self, game: Game) -> None:
        if changed := game.with_rules(observe_rules=False).changed_rules():
            raise InputError(f"genetic plays the default rules only, not {changed}")
        super().__init__(game)
        # Observed rules only lengthen the observation, which is not worth compiling the bot again.
        self._game = self._game.with_rules(observe_rules=False)
