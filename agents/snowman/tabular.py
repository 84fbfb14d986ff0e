"""Agents for two-player Snowman that look their moves up in a solver's strategy arrays.

`solvers.snowman.strategy` describes those arrays.
"""

import numpy as np

from dicegym.agents.base import Agent, one_hot
from dicegym.common.compiled.jit import Array, Record, kernel
from dicegym.envs.core.game import Game
from dicegym.envs.snowman.observation import decode_observation
from dicegym.solvers.cache import Arrays
from dicegym.solvers.grading import BestResponse, Request
from dicegym.solvers.snowman.best_response import solve_best_response
from dicegym.solvers.snowman.solution import SnowmanSolution
from dicegym.solvers.snowman.states import PlayerStates, state_key
from dicegym.solvers.snowman.strategy import MIXED


@kernel
def _read(observations: Array, rules: Record, scratch: Array, keys: Array, points: Array) -> None:
    """Decode each observation, and write both players' state keys and points."""
    for i in range(len(observations)):
        decode_observation(observations[i], rules, scratch[0])
        for seat in range(2):
            keys[seat, i] = state_key(scratch[0], seat)
            points[seat, i] = min(scratch[0].score[seat], rules.points_to_win - 1)


class TabularPolicy(Agent):
    """Plays a stored strategy, such as the equilibrium or a best response."""

    greedy = False
    thread_safe = True

    def __init__(self, states: PlayerStates, arrays: Arrays) -> None:
        self._fit(states.game)
        self._arrays = {name: arrays[name] for name in ("choices", "mixed", "actions", "odds")}
        keys = self._keys(states.observations)[0][0]
        self._order = np.argsort(keys)
        self._sorted_keys = keys[self._order]

    def _keys(self, observations: Array) -> tuple[Array, Array]:
        keys, points = np.empty((2, 2, len(observations)), np.int64)
        _read(
            observations, self._game.rules_record, np.zeros(1, self._game.state_dtype), keys, points
        )
        return keys, points

    def _weights(self, observations: Array, masks: Array) -> Array:
        keys, points = self._keys(observations)
        states = self._order[np.searchsorted(self._sorted_keys, keys)]
        arrays = self._arrays
        places = np.ravel_multi_index((*points, *states), arrays["choices"].shape)
        choices = arrays["choices"].reshape(-1)[places]
        weights: Array = (choices[:, None] == np.arange(masks.shape[1])).astype(np.float32)
        rows = np.flatnonzero(choices == MIXED)
        found = np.searchsorted(arrays["mixed"], places[rows])
        np.add.at(weights, (rows[:, None], arrays["actions"][found]), arrays["odds"][found])
        weights *= masks
        # A user's mask may forbid all of the strategy's actions. Then choose uniformly within the
        # mask.
        weights = np.where(weights.any(1, keepdims=True), weights, masks)
        return one_hot(weights.argmax(1), masks) if self.greedy else weights


class Equilibrium(TabularPolicy):
    """The `equilibrium` agent. It solves the game first if the solution is not in the cache."""

    def __init__(self, game: Game) -> None:
        solution = SnowmanSolution(game, progress=True)
        super().__init__(solution.states, solution.arrays)


def best_response(game: Game, request: Request) -> BestResponse[TabularPolicy]:
    """Compute the best response to a policy, with a playable agent as the result's `strategy`."""
    value, residual, strategy, upper_bound, explanation = solve_best_response(game, request)
    return BestResponse(value, residual, TabularPolicy(*strategy), upper_bound, explanation)
