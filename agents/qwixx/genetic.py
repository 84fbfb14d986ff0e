"""The `genetic` agent, a scripted baseline for Qwixx.

It plays the same moves as the genetic bot of ly0va/qwixxer, and uses that bot's four weights. The
code was written from a description of the bot, which docs/reference/agents.md gives.

The bot sorts its options into tiers by fixed rules about locking a row and ending the game. If no
such rule applies, it picks the option with the highest *worth*, a linear score of its sheet.
"""

import numpy as np

from dicegym.agents.bots import Scripted
from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, as_int, jit_function, jit_inline
from dicegym.common.errors import InputError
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

# An option's rank is a tuple: its tier, where higher is better, and then its value in that tier.
DROPPED, BY_WORTH, SECOND_RULE, FIRST_RULE = range(4)
Rank = tuple[int, float]


@jit_inline
def _worth(state: Record, seat: int) -> float:
    """Return the worth of a player's sheet, scaled and rounded so that equal sheets tie exactly."""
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
    """Return whether the game ends in this state, if other players also lock the rows `closing`."""
    return enough_locks(rules, state.closed | closing) or (
        state.penalties[seat] >= rules.penalties_to_end
    )


@jit_inline
def _color_cross(state: Record, rules: Record, index: int) -> int:
    """Return the color cross with this index, or `PASS` if it is not legal.

    The indices run through the rows, and within a row through the two white dice.
    """
    row, white_die = divmod(index, 2)
    cells = color_cells(state, rules, white_die) & open_cells(state, rules, state.active)
    return lowest((cells & (WHOLE_ROW << (COLUMNS * row))) | (1 << PASS))


@jit_inline
def _white_cross(state: Record, rules: Record, seat: int, row: int) -> int:
    """Return a player's white cross in this row, or `PASS` if there is none."""
    return lowest(
        (white_crosses(state, rules, seat) & (WHOLE_ROW << (COLUMNS * row))) | (1 << PASS)
    )


@jit_function
def _best_opponent_score(scratch: Array, rules: Record, seat: int) -> float:
    """Return the highest score that another player has, or could have after this white phase."""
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
    """Choose a single action: a color action, or a white action of a player who did not roll.

    The best tier locks a row without ending the game. The next ends the game with a win. Options
    that end the game with a loss are dropped. Ties go to the last option, and passing comes last.
    """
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
    """Rank the state `plan`, which the roller reaches after both actions.

    Ending the game with a win is best. Next comes a plan that `locks`, meaning that its white cross
    locks a row without ending the game.
    """
    ends, score = _ends(plan, rules, plan.active, closing), float(plan.score[plan.active])
    if ends and score > opponent:
        return FIRST_RULE, score
    if ends and score < opponent:
        return DROPPED, 0.0
    return (SECOND_RULE, 0.0) if locks else (BY_WORTH, _worth(plan, plan.active))


@jit_inline
def _better(rank: Rank, best: Rank) -> bool:
    """Return whether `rank` replaces `best`. A tie goes to the later plan, except among locks."""
    return rank > best if rank[0] == SECOND_RULE else rank >= best


@jit_inline
def _plan_both(scratch: Array, rules: Record, seat: int, allowed: int) -> int:
    """Choose the roller's white action by ranking every plan for both phases.

    The bot first predicts the other players' white crosses, assuming that they play as it does.
    """
    state = scratch[NOW]
    opponent, closing = -np.inf, 0
    for offset in range(1, rules.num_players):
        other = seat_after(seat, offset, rules.num_players)
        after = after_white(scratch, rules, other, _one_cross(scratch, rules, other, as_int(-1)))
        opponent, closing = max(opponent, after.score[other]), closing | after.closed
    ends_anyway = enough_locks(rules, state.closed | closing)

    # All plans without a white cross start with the same action, so only their best rank matters.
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
    """The scripted baseline `genetic`. Its weights fit the default rules only."""

    compiled_choice, decode = staticmethod(_choose), staticmethod(decode_observation)
    other_rules = "refuses"

    def __init__(self, game: Game) -> None:
        if changed := game.with_rules(observe_rules=False).changed_rules():
            raise InputError(
                f"genetic plays the default rules only, not {changed}: "
                "choose an agent that plays any rules, such as heuristic"
            )
        super().__init__(game)
        # `observe_rules` only appends fields to the observation. Ignoring them avoids compiling the
        # bot a second time, for the larger state.
        self._game = self._game.with_rules(observe_rules=False)
