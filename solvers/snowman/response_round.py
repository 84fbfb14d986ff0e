"""The Markov decision process that the responder faces in one round of Snowman, and its values.

With the agent's policy fixed, the agent is part of the environment. `best_response` explains the
method, and `tiles` the layout of the data.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.parallel import ParallelMap, run_together
from dicegym.common.compiled.vectors import SIMD_WIDTH
from dicegym.solvers.grading import Request
from . import sweeps, transitions
from .response_sweep import STALL, Scratch, update_tiles
from .states import PlayerStates
from .tiles import TiledPolicy, append_state, in_sweep_order, make_tiles, sum_by_option
from .transitions import Player

_STATES_PER_TASK = 32


def _map_on_threads(
    function: Callable[[int], Array], states: Array, threads: int
) -> Iterator[Array]:
    """Yield `function(state)` for each state in order. Only a few results are held at a time."""

    def map_share(share: Array) -> list[Array]:
        return [function(state) for state in share]

    for start in range(0, len(states), threads * _STATES_PER_TASK):
        shares = np.array_split(states[start : start + threads * _STATES_PER_TASK], threads)
        calls = [partial(map_share, share) for share in shares]
        yield from itertools.chain(*run_together(calls, threads))


class ResponseRound:
    """Value iteration for the responder in one round. One object is reused for every score.

    `values[responder's state, agent's state]` is the responder's value. In a `score`, the
    responder's points come first.
    """

    def __init__(self, states: PlayerStates, parallel_map: ParallelMap) -> None:
        self._states, self._parallel_map = states, parallel_map
        moves, groups = states.moves, in_sweep_order(states)
        self._tiles, self._groups = make_tiles(moves, groups)
        self._policy = TiledPolicy.empty(moves, self._tiles, np.concatenate(groups))
        self.values = np.zeros((states.count + 2, states.count + 2), np.float32)
        self._halfway = np.zeros((len(moves.starts) - 1, states.count + 2), np.float32)
        self._actions = np.zeros((len(self._tiles.states), states.count * SIMD_WIDTH), np.float32)

    def read_policy(self, request: Request, score: sweeps.Score, threads: int) -> None:
        """Query the agent's policy in every pair of states at this score, and store it.

        If `threads` is 1, the policy is called from the calling thread only.
        """
        states, lanes = self._states, self._tiles.states.ravel()
        engine, size = states.engine, states.game.size(request.features)
        engine.states["score"][:, :2] = score[::-1]

        def seen(own: list[Player], other: list[Player]) -> tuple[Array, Array]:
            """Return the agent's observations and masks, with the agent in seat 0."""
            transitions.seat_players(engine.states, 0, own)
            transitions.seat_players(engine.states, 1, other)
            engine.write_observations(engine.all_env_ids)
            return engine.out.observations[:, 0, :size].copy(), engine.out.masks[:, 0].copy()

        # Each feature depends on one player only. So the observation of any pair of states is the
        # sum of a row of `own`, for the agent, and a row of `others`, for the responder.
        low, high = states.players[:1], states.players[-1:]
        (own, without_flick), (_, with_flick) = (
            seen(states.players, low),
            seen(states.players, high),
        )
        others = seen(low, states.players)[0][lanes]
        others[:, (is_own := (own != own[0]).any(0))] = 0
        own[:, ~is_own] = 0
        can_be_hit = states.moves.can_be_hit[lanes]

        def probs_in(state: int) -> Array:
            """Return the agent's option probabilities in a state, against every lane's state."""
            probs = np.zeros((states.moves.counts[state, 1], len(lanes)), np.float32)
            if len(probs) == 1:
                return probs + 1
            masks = np.stack([without_flick[state], with_flick[state]]).take(can_be_hit, 0)
            weights = request.weights(others + own[state], masks.copy())
            sum_by_option(
                np.ascontiguousarray(weights, np.float32), masks, states.option_of[state], probs
            )
            return probs

        self._policy.is_listed.fill(False)
        for place, probs in enumerate(_map_on_threads(probs_in, self._policy.order, threads)):
            append_state(self._policy, states.moves, place, probs)

    def sweep(self, mode: int) -> float:
        """Update every value once, and return the largest change."""
        moves, change = self._states.moves, 0.0
        shared = moves, self._tiles, self._policy, self._halfway, self.values, self._actions, mode

        def update(tiles: Array) -> float:
            return update_tiles(tiles, *shared, Scratch.empty(moves))

        for tiles, afterstates in self._groups:
            self._parallel_map(sweeps.average_rows, afterstates, moves, self.values, self._halfway)
            change = max(change, *self._parallel_map(update, tiles))
        return change

    @property
    def value(self) -> float:
        """The responder's value at the start of the round."""
        return float(self.values[self._states.start, self._states.start])

    def start_from_below(self, score: sweeps.Score, later: Mapping[sweeps.Score, float]) -> None:
        """Set the values to a lower bound that the responder can certainly achieve.

        That is 0 where the responder can keep the round going forever, and the stored actions then
        do so. Elsewhere it is the worst result of the round, or 0 if all results are positive.
        `later` has the values of new rounds at later scores.
        """
        count = self._states.count
        # First find the states from which the round may have to end, by spreading -1 backwards from
        # the arrivals at the Pole.
        self.values.fill(-1)
        self.values[:count, :count] = 0
        while self.sweep(STALL) and self.values.max() == 0:
            pass
        sweeps.fill_arrivals(self.values, score, self._states.game.rules["points_to_win"], later)
        worst = min(self.values[count:].min(), self.values[:, count:].min(), 0)
        self.values[:count, :count] *= -worst

    def start_from_above(self, score: sweeps.Score, later: Mapping[sweeps.Score, float]) -> None:
        """Set the values to an upper bound: the best result of the round, or 0 if that is more."""
        self.values.fill(0)  # Endless play is worth 0.
        sweeps.fill_arrivals(self.values, score, self._states.game.rules["points_to_win"], later)
        self.values[: self._states.count, : self._states.count] = self.values.max()

    def actions(self) -> Array:
        """Return the responder's action for each of its states and each state of the agent."""
        count = self._states.count
        by_lane = self._actions.astype(np.uint8).reshape(-1, count, SIMD_WIDTH).transpose(0, 2, 1)
        actions = np.empty((count, count), np.uint8)
        actions[self._tiles.states] = by_lane
        return actions
