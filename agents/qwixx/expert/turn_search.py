"""Plans one turn of Qwixx for three to five players, by iterated best responses.

All players choose their white actions at the same time, and there are too many combinations to
evaluate them all. So the search keeps one *plan* with an action for every player, and lets one
player at a time switch to the best response:

- First, the players who did not roll respond in seat order, as if the roller crossed nothing.
- Then the roller chooses the best white and color actions together.
- Then the other players respond again, now to the whole plan.
- If a lock or the end of the game is in reach, the roller also responds again.
"""

import numpy as np

from dicegym.common.compiled.bitsets import lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, as_int, jit_function, jit_inline, kernel
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.core.game import Game
from dicegym.envs.core.kernels import PLAYING, write_win_shares
from dicegym.envs.qwixx.lookahead import AFTER_WHITE, NOW, after_color
from dicegym.envs.qwixx.rules import (
    COLOR,
    MAX_PLAYERS,
    PASS,
    WHOLE_ROW,
    color_cells,
    color_crosses,
    cross,
    end,
    is_over,
    white_crosses,
)
from dicegym.envs.qwixx.sheets import COLUMNS, ROWS
from .outcomes import LOCKS, nearest
from .table_network import TableNetwork, evaluate

TIE = 1e-6
"""Win shares that are this close count as equal, and the lower action is then chosen."""
_ANY_COLOR, _NO_COLOR = -1, 0
"""Special bit sets of color actions. `_NO_COLOR` skips the color phase, without a penalty."""

PLAN = np.dtype(
    [
        ("whites", "i8", MAX_PLAYERS),
        ("color", "i8"),
        ("shares", "f8", MAX_PLAYERS),  # Each seat's win share if the plan is played.
        # By seat and action: that seat's win share, or NaN if the action is illegal.
        ("values", "f4", (MAX_PLAYERS, PASS + 1)),
        # Work space: the win shares after the latest color action, and after the best one.
        ("tried", "f8", (2, MAX_PLAYERS)),
    ],
    align=True,
)


@jit_inline
def _copy(source: Array, target: Array) -> None:
    for seat in range(MAX_PLAYERS):
        target[seat] = source[seat]


@jit_function
def _value(state: Record, rules: Record, net: TableNetwork, shares: Array) -> None:
    """Write every seat's win share for a state at the end of a turn."""
    players = rules.num_players
    if is_over(state, rules):
        end(state, rules)
        write_win_shares(state, rules, shares)
    else:
        evaluate(net, state, players, seat_after(state.active, 1, players), shares)


@jit_function
def _finish_turn(
    scratch: Array, rules: Record, net: TableNetwork, plan: Record, colors: int
) -> int:
    """Play the plan's white actions, and return the roller's best color action among `colors`.

    The resulting win shares are left in `plan.tried[1]`.
    """
    scratch[AFTER_WHITE] = scratch[NOW]
    state, (shares, best_shares) = scratch[AFTER_WHITE], (plan.tried[0], plan.tried[1])
    for seat in range(rules.num_players):
        if plan.whites[seat] != PASS:
            cross(state, rules, seat, plan.whites[seat])
    if colors == _NO_COLOR or is_over(state, rules):
        _value(state, rules, net, best_shares)
        return PASS
    crosses = color_crosses(state, rules)
    options = ((crosses if state.phase == COLOR else nearest(crosses)) | (1 << PASS)) & colors
    best, choice = -1.0, PASS
    while options:
        color, options = lowest(options), without_lowest(options)
        _value(after_color(scratch, rules, state, color), rules, net, shares)
        if state.phase == COLOR:
            plan.values[state.active, color] = shares[state.active]
        if shares[state.active] > best + TIE:
            best, choice = shares[state.active], color
            _copy(shares, best_shares)
    return choice


@jit_function
def _respond(
    scratch: Array, rules: Record, net: TableNetwork, plan: Record, seat: int, colors: int
) -> None:
    """Change a seat's white action in the plan to its best response to the other white actions.

    This also records the value of each action that it tries, and the color action that follows the
    best.
    """
    state = scratch[NOW]
    options = (1 << PASS) | (0 if state.phase == COLOR else white_crosses(state, rules, seat))
    best, choice = -1.0, PASS
    while options:
        white, options = lowest(options), without_lowest(options)
        plan.whites[seat] = white
        color = _finish_turn(scratch, rules, net, plan, colors)
        share = plan.tried[1, seat]
        if state.phase != COLOR:
            plan.values[seat, white] = share
        if share > best + TIE:
            best, choice, plan.color = share, white, color
            _copy(plan.tried[1], plan.shares)
    plan.whites[seat] = choice


@jit_inline
def _is_quiet(state: Record, rules: Record) -> bool:
    """Return whether these dice can lock no row, and a penalty cannot end the game."""
    locks = 0
    for seat in range(rules.num_players):
        locks |= white_crosses(state, rules, seat)
    colors = color_cells(state, rules, 0) | color_cells(state, rules, 1)
    # The roller's white cross may supply the last cross that a color lock needs.
    for row in range(ROWS):
        if state.crosses[state.active, row] + 1 >= rules.marks_to_lock:
            locks |= colors & (WHOLE_ROW << (COLUMNS * row))
    return not locks & LOCKS and bool(state.penalties[state.active] + 1 < rules.penalties_to_end)


@jit_inline
def _plan_turn(scratch: Array, rules: Record, net: TableNetwork, plan: Record) -> None:
    """Plan the turn of `scratch[NOW]`, in the steps that the module's docstring lists."""
    state, players = scratch[NOW], rules.num_players
    roller, any_color = as_int(state.active), as_int(_ANY_COLOR)
    if state.phase == COLOR:
        _respond(scratch, rules, net, plan, roller, any_color)
    else:
        is_quiet = _is_quiet(state, rules)
        for repeat in range(2):
            # In a quiet turn, the roller's color action is held fixed in the second pass.
            colors = _NO_COLOR if repeat == 0 else 1 << plan.color if is_quiet else any_color
            for offset in range(1, players):
                seat = seat_after(roller, offset, players)
                if white_crosses(state, rules, seat):
                    _respond(scratch, rules, net, plan, seat, colors)
            if repeat == 0 or not is_quiet:
                _respond(scratch, rules, net, plan, roller, any_color)
    # A seat without a choice can only pass, which is worth its share under the plan.
    for seat in range(players):
        if np.isnan(plan.values[seat, PASS]):
            plan.values[seat, PASS] = plan.shares[seat]


@kernel
def _plan_turns(
    states: Array, rules: Record, net: TableNetwork, scratch: Array, plans: Array
) -> None:
    for i, state in enumerate(states):
        scratch[NOW], plan = state, plans[i]
        plan.color = PASS
        for seat in range(MAX_PLAYERS):
            plan.whites[seat] = PASS
            for action in range(PASS + 1):
                plan.values[seat, action] = np.nan
        if state.status == PLAYING:
            _plan_turn(scratch, rules, net, plan)


def plan_turns(game: Game, net: TableNetwork, states: Array) -> Array:
    """Return a `PLAN` record for each state."""
    plans, scratch = np.zeros(len(states), PLAN), np.zeros(3, game.state_dtype)
    _plan_turns(states, game.rules_record, net.with_own_scratch(), scratch, plans)
    return plans
