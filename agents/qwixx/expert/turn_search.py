"""A search through one turn of Qwixx for three to five players.

All choose for the white sum at once. The search lets each in turn give their best response to the
choices so far, the roller last and together with the color cross. Then the others respond again, to
the whole plan. Where a lock or the end is in sight, the roller does too.
"""

import numpy as np

from dicegym.common.bitsets import lowest, without_lowest
from dicegym.common.jit import Array, Record, as_int, jit_function, jit_inline, kernel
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
"""Win shares this close are equal, and the lower action is taken."""
_ANY_COLOR, _NO_COLOR = -1, 0
"""Sets of color actions. With none, the turn counts as over without a penalty."""

PLAN = np.dtype(
    [
        ("whites", "i8", MAX_PLAYERS),
        ("color", "i8"),
        ("shares", "f8", MAX_PLAYERS),  # What those actions lead to.
        ("values", "f4", (MAX_PLAYERS, PASS + 1)),  # A seat's share after each action, or NaN.
        ("tried", "f8", (2, MAX_PLAYERS)),  # The shares after one color action, and one white.
    ],
    align=True,
)


@jit_inline
def _copy(source: Array, target: Array) -> None:
    for seat in range(MAX_PLAYERS):
        target[seat] = source[seat]


@jit_function
def _value(state: Record, rules: Record, net: TableNetwork, shares: Array) -> None:
    """Write the win shares of a state whose turn is over."""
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
    """Play the plan's white actions and the roller's best of `colors`, which is returned."""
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
    """Give a seat its best white action against the others' in the plan."""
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
def _is_calm(state: Record, rules: Record) -> bool:
    """Tell whether no row can be locked with these dice, and no penalty can end the game."""
    locks = 0
    for seat in range(rules.num_players):
        locks |= white_crosses(state, rules, seat)
    colors = color_cells(state, rules, 0) | color_cells(state, rules, 1)
    for row in range(ROWS):  # The roller's white cross may be the one that a lock still needs.
        if state.crosses[state.active, row] + 1 >= rules.marks_to_lock:
            locks |= colors & (WHOLE_ROW << (COLUMNS * row))
    return not locks & LOCKS and bool(state.penalties[state.active] + 1 < rules.penalties_to_end)


@jit_inline
def _plan_turn(scratch: Array, rules: Record, net: TableNetwork, plan: Record) -> None:
    state, players = scratch[NOW], rules.num_players
    roller, any_color = as_int(state.active), as_int(_ANY_COLOR)
    if state.phase == COLOR:
        _respond(scratch, rules, net, plan, roller, any_color)
    else:
        is_calm = _is_calm(state, rules)
        for lap in range(2):
            colors = _NO_COLOR if lap == 0 else 1 << plan.color if is_calm else any_color
            for offset in range(1, players):
                seat = seat_after(roller, offset, players)
                if white_crosses(state, rules, seat):
                    _respond(scratch, rules, net, plan, seat, colors)
            if lap == 0 or not is_calm:
                _respond(scratch, rules, net, plan, roller, any_color)
    for seat in range(players):  # Those who have no choice.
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
    """Give a `PLAN` for each state."""
    plans, scratch = np.zeros(len(states), PLAN), np.zeros(3, game.state_dtype)
    _plan_turns(states, game.rules_record, net.with_own_room(), scratch, plans)
    return plans
