"""`QwixxSolution`, which answers queries about optimal play in solitaire Qwixx.

The table holds values before the roll. The value of an action with known dice comes from a small
search through the rest of the turn, which uses the env's own rules.
"""

from typing import Any

import numpy as np

from dicegym.common.compiled.bitsets import has, lowest, without_lowest
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.common.errors import InputError
from dicegym.envs.core.game import FinishedGameError, Game
from dicegym.envs.core.kernels import PLAYING
from dicegym.envs.core.positions import Position, read_position
from dicegym.envs.qwixx.game import Qwixx
from dicegym.envs.qwixx.lookahead import NOW, after_color, after_white, choices
from dicegym.envs.qwixx.observation import decode_observation
from dicegym.envs.qwixx.rules import COLOR, PASS, color_crosses, enough_locks
from dicegym.envs.qwixx.variants.catalog import CONNECTED
from dicegym.envs.stepping.engine import Engine
from dicegym.solvers import cache
from dicegym.solvers.batched import Decoded, Solution
from . import backward_induction
from .decoding import decode_all, sheet_of
from .table import ValueTable, pack, place_of, unpack
from .tallies import points_at_the_end, tally_of


@jit_function
def _final_score(state: Record, rules: Record, table: ValueTable) -> float:
    """Return seat 0's expected final score under optimal solitaire play from the next roll."""
    if enough_locks(rules, state.closed) or state.penalties[0] >= rules.penalties_to_end:
        return float(state.score[0])
    sheet = sheet_of(state)
    tally, penalties = tally_of(state, rules, table.pairs, sheet), state.penalties[0]
    # The table's value includes `points_at_the_end`, so take that part out of the current score.
    banked = state.score[0] - points_at_the_end(rules, table.pairs, sheet, tally, penalties)
    return float(banked + table.values[place_of(table, sheet, tally), penalties])


@jit_inline
def _action_value(scratch: Array, rules: Record, table: ValueTable, action: int) -> float:
    """Return the expected final score after an action of seat 0 in `scratch[NOW]`.

    After a white action, the roller is assumed to play the best color action.
    """
    if scratch[NOW].phase == COLOR:
        return _final_score(after_color(scratch, rules, scratch[NOW], action), rules, table)
    state = after_white(scratch, rules, 0, action)
    if state.active != 0 or enough_locks(rules, state.closed):
        return _final_score(state, rules, table)
    best, colors = -np.inf, color_crosses(state, rules) | (1 << PASS)
    while colors:
        after = after_color(scratch, rules, state, lowest(colors))
        best, colors = max(best, _final_score(after, rules, table)), without_lowest(colors)
    return best


@kernel
def _action_values(
    observations: Array, masks: Array, rules: Record, scratch: Array, table: ValueTable, out: Array
) -> None:
    """Write each action's value into `out`, or -inf if the mask or the rules forbid it."""
    for i in range(len(masks)):
        decode_observation(observations[i], rules, scratch[NOW])
        allowed = choices(scratch[NOW], rules, masks[i])
        for action in range(PASS + 1):
            legal = has(allowed, action)
            out[i, action] = _action_value(scratch, rules, table, action) if legal else -np.inf


@kernel
def _value_before_the_roll(states: Array, rules: Record, table: ValueTable) -> float:
    return _final_score(states[0], rules, table)


class QwixxSolution(Solution):
    """The solution of solitaire Qwixx. Values are expected final scores under optimal play."""

    def __init__(self, game: Game, progress: bool = False) -> None:
        alone = game.with_rules(num_players=1)
        assert isinstance(alone, Qwixx)
        if alone.kind == CONNECTED and game.num_players > 1:
            raise InputError("connected is solved for solitaire only: other seats have other steps")
        self.check(alone)

        def solve() -> cache.Arrays:
            return {"values": pack(alone, backward_induction.solve(alone, progress))}

        super().__init__(alone)
        self._value_table = cache.cached(alone, solve, lambda read: unpack(alone, read["values"]))
        self.rules = alone.rules
        self.value = self.position_value({"sheets": [{}]})

    @staticmethod
    def check(game: Qwixx) -> None:
        """Raise an error if the game cannot be solved under its rules."""
        backward_induction.check_solvable(game)

    def position_value(self, position: Position) -> float:
        """Give the value of a position. Without `dice`, it is the value before the roll.

        Args:
            position: A position from an env's `position()`, or the path of its JSON file.

        Returns:
            The expected final score under optimal play, or the actual score if the game is over.
        """
        position = read_position(position)
        try:
            engine = Engine.at(self._game, position)
        except FinishedGameError as finished:
            return float(finished.scores[0])
        if "dice" in position or engine.states["phase"][0] == COLOR:
            return float(np.nanmax(self.action_values(position)))
        return _value_before_the_roll(engine.states, self._game.rules_record, self._value_table)

    def action_values(self, position: Position) -> Array:
        """Give the value of each action in a position with `dice`.

        Args:
            position: A position from an env's `position()`, or the path of its JSON file.

        Returns:
            The expected final score after each of the 45 actions, with NaN for an illegal action.
        """
        position = read_position(position)
        out = Engine.at(self._game, position).out
        if "dice" not in position:
            raise InputError("the values of actions need a position with dice")
        values = self.evaluate(self._game, out.observations[0], out.masks[0])[0]
        return np.where(out.masks[0, 0], values, np.nan)

    def to_dict(self) -> dict[str, Any]:
        return {"game": self._game.spec.id, "rules": self.rules, "value": self.value}

    def evaluate(self, game: Game, observations: Array, masks: Array) -> Array:
        """Return every action's value for a batch of observations, with -inf for illegal actions.

        The arrays are not validated. `game` may have several players, and the observer is then
        valued as if playing alone.
        """
        out = np.empty(masks.shape)
        scratch = np.zeros(3, game.state_dtype)
        _action_values(observations, masks, game.rules_record, scratch, self._value_table, out)
        return out

    def _decode(self, game: Game, observations: Array, states: Array) -> Array:
        reachable = np.empty(len(states), bool)
        decode_all(observations, game.rules_record, self._value_table, states, reachable)
        return reachable

    def _state_values(self, decoded: Decoded) -> Array:
        best: Array = self._q_values(decoded).max(1)
        return best

    def _q_values(self, decoded: Decoded) -> Array:
        game, observations, states, masks = decoded
        values = self.evaluate(game, observations, np.ascontiguousarray(masks))
        over = states["status"] != PLAYING
        values[over] = states["score"][over, :1]
        return values
