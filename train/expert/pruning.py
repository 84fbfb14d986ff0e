"""Lists the promising outcomes of a two-player Qwixx turn whose dice are not rolled yet.

Over all possible rolls, a turn has about two thousand outcomes, and most of them are poor. So the
network first evaluates each cross on its own. The change in value that a cross causes is its
*gain*. An outcome is kept only if the gains of its crosses add up to nearly the best such sum.
Outcomes that lock a row are always kept.
"""

import numpy as np

from dicegym.agents.qwixx.expert.outcomes import (
    CHOICES,
    LOCKS,
    OUTCOME,
    after_whites,
    roller_may_end,
    write_outcome,
)
from dicegym.agents.qwixx.expert.value_network import ValueNetwork
from dicegym.common.compiled.bitsets import lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, jit_inline, kernel
from dicegym.envs.core.game import Game
from dicegym.envs.qwixx.lookahead import NOW, after_color
from dicegym.envs.qwixx.rules import LAST, PASS, is_over, open_cells, row_and_column

_ROLLER, _OTHER = range(2)
_MAX_OUTCOMES = 11 * CHOICES * CHOICES * (PASS + 1)

_WORK = np.dtype(
    [
        # By player and cell: the gain of that cross for that player, in log-odds.
        ("gains", "f4", (2, PASS + 1)),
        # By color action: the best gain together with any white action.
        ("best_gain", "f4", PASS + 1),
    ],
    align=True,
)


def pruned_outcomes(
    game: Game, network: ValueNetwork, states: Array, slack: float
) -> tuple[Array, Array]:
    """Return the outcomes that are kept, and the index at which each state's outcomes end.

    The outcomes are sorted by state, white sum and the other player's white action. `slack` is how
    far an outcome's gain may be below the best gain, as a fraction of the value that a penalty
    loses.
    """
    rules, scratch, work = game.rules_record, np.zeros(3, game.state_dtype), np.zeros(1, _WORK)
    outcomes, ends = np.empty(len(states) * _MAX_OUTCOMES, OUTCOME), np.empty(len(states), np.int64)
    singles = network.evaluate(outcomes[: _list_singles(states, rules, scratch, outcomes)])
    _list_unpruned(states, rules, scratch, work, singles, slack, outcomes, ends)
    return outcomes[: ends[-1]], ends


@kernel
def _list_singles(states: Array, rules: Record, scratch: Array, outcomes: Array) -> int:
    """Write the outcomes from which the gains are computed, and return their number.

    For each state, these outcomes are, in order: a penalty, the unchanged state, each single cross
    of the roller, and each single cross of the other player.
    """
    count = 0
    for state in states:
        scratch[NOW] = state
        write_outcome(outcomes[count], after_color(scratch, rules, state, PASS), rules)
        write_outcome(outcomes[count + 1], state, rules)
        count += 2
        for who in (_ROLLER, _OTHER):
            cells = open_cells(state, rules, state.active ^ who)
            while cells:
                cell, cells = lowest(cells), without_lowest(cells)
                white, reply = (cell, PASS) if who == _ROLLER else (PASS, cell)
                write_outcome(outcomes[count], after_whites(scratch, rules, white, reply), rules)
                count += 1
    return count


@jit_inline
def _read_gains(state: Record, rules: Record, work: Record, values: Array, start: int) -> int:
    """Compute one state's gains from the `values` of `_list_singles`, starting at `start`.

    Return the index at which the next state's values start.
    """
    unchanged, count = values[start + 1], start + 2
    work.gains[:] = 0
    for who in (_ROLLER, _OTHER):
        cells = open_cells(state, rules, state.active ^ who)
        while cells:
            work.gains[who, lowest(cells)] = (values[count] - unchanged) * (1 - 2 * who)
            cells, count = without_lowest(cells), count + 1
    return count


@jit_inline
def _near_best(gains: Array, actions: int, margin: float) -> int:
    """Return the bit set of those `actions` whose gain is within `margin` of the best."""
    best, left = -np.inf, actions
    while left:
        best, left = max(best, gains[lowest(left)]), without_lowest(left)
    left = actions
    while left:
        action, left = lowest(left), without_lowest(left)
        actions ^= (gains[action] < best - margin) << action
    return actions


@jit_inline
def _gain(state: Record, work: Record, white: int, color: int, penalty: float) -> float:
    """Estimate the combined gain of the roller's white and color actions."""
    if white == PASS and color == PASS:
        return penalty
    row, column = row_and_column(white)
    if color != PASS and row == row_and_column(color)[0]:
        # Both crosses are in one row, so the color cross skips only the cells between the two.
        # Estimate its gain by that of a single cross that skips the same number of cells.
        color -= column + 1 - state.free[state.active, row]
    return float(work.gains[_ROLLER, white] + work.gains[_ROLLER, color])


@jit_inline
def _color_actions(both: Record, rules: Record, white_sum: int) -> int:
    """Return the color actions that some roll with this white sum allows in the state `both`."""
    cells = 0
    if not is_over(both, rules):
        for number in range(max(white_sum - 6, 1) + 1, min(white_sum - 1, 6) + 7):
            cells |= rules.cells_of_number[number]
    return (1 << PASS) | (cells & open_cells(both, rules, both.active))


@jit_inline
def _note_best_gains(
    scratch: Array, rules: Record, work: Record, whites: int, white_sum: int, penalty: float
) -> None:
    """Fill in `work.best_gain` for one white sum."""
    work.best_gain[:] = -np.inf
    while whites:
        white, whites = lowest(whites), without_lowest(whites)
        colors = _color_actions(after_whites(scratch, rules, white, PASS), rules, white_sum)
        while colors:
            color, colors = lowest(colors), without_lowest(colors)
            gain = _gain(scratch[NOW], work, white, color, penalty)
            work.best_gain[color] = max(work.best_gain[color], gain)


@jit_inline
def _white_actions(state: Record, rules: Record, seat: int, white_sum: int) -> int:
    return int((1 << PASS) | (rules.cells_of_number[white_sum] & open_cells(state, rules, seat)))


@jit_inline
def _survives(
    state: Record, work: Record, white: int, color: int, penalty: float, margin: float
) -> bool:
    """Return whether to keep the outcomes with these two actions of the roller.

    Their combined gain must be within `margin` of both the best gain with the same color action and
    the best gain without a color cross. A color cross that locks a row is always kept, and so is
    passing in both phases.
    """
    needed = max(work.best_gain[color], work.best_gain[PASS]) - margin
    always = row_and_column(color)[1] == LAST or white == color == PASS
    return bool(always or _gain(state, work, white, color, penalty) >= needed)


@kernel
def _list_unpruned(
    states: Array,
    rules: Record,
    scratch: Array,
    works: Array,
    singles: Array,
    slack: float,
    outcomes: Array,
    ends: Array,
) -> None:
    """Write the outcomes that survive the pruning. `singles` has the values of `_list_singles`."""
    work, count, read = works[0], 0, 0
    for i, state in enumerate(states):
        scratch[NOW] = state
        # The gain of a penalty is always taken as negative. A penalty that ends the game can win it
        # for the roller, but the other player's cross could turn that win into a loss.
        penalty = -abs(singles[read] - singles[read + 1])
        read = _read_gains(state, rules, work, singles, read)
        for white_sum in range(2, 13):
            whites = _white_actions(state, rules, state.active, white_sum)
            replies = _white_actions(state, rules, 1 - state.active, white_sum)
            margin = np.inf if (whites | replies) & LOCKS else slack * min(-penalty, 2)
            if not roller_may_end(state, rules):
                replies = _near_best(work.gains[_OTHER], replies, margin)
            _note_best_gains(scratch, rules, work, whites, white_sum, penalty)
            while replies:
                reply, replies, left = lowest(replies), without_lowest(replies), whites
                while left:
                    white, left = lowest(left), without_lowest(left)
                    both = after_whites(scratch, rules, white, reply)
                    over, colors = is_over(both, rules), _color_actions(both, rules, white_sum)
                    while colors:
                        color, colors = lowest(colors), without_lowest(colors)
                        if _survives(state, work, white, color, penalty, margin):
                            outcome, count = outcomes[count], count + 1
                            outcome.white_sum, outcome.others_white, outcome.color = (
                                white_sum,
                                reply,
                                color,
                            )
                            after = both if over else after_color(scratch, rules, both, color)
                            write_outcome(outcome, after, rules)
        ends[i] = count
