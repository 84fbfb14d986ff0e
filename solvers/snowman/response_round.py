"""The decision process that a best response faces in one round, and its values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dicegym.common.jit import Array
from dicegym.common.vectors import SIMD_WIDTH
from dicegym.solvers.grading import Request
from . import sweeps, transitions
from .response_sweep import STALL, Scratch, update_tiles
from .states import States
from .tiles import TiledPolicy, append_state, in_sweep_order, make_tiles, sum_by_option


class Round:
    """`values` are the responder's, by its state and the agent's. It is reused for each score."""

    def __init__(self, states: States, parallel_map: Callable[..., list[Any]]) -> None:
        self._states, self._parallel_map = states, parallel_map
        moves, groups = states.moves, in_sweep_order(states)
        self._tiles, self._groups = make_tiles(moves, groups)
        self._policy = TiledPolicy.empty(moves, self._tiles, np.concatenate(groups))
        self.values = np.zeros((states.count + 2, states.count + 2), np.float32)
        self._halfway = np.zeros((len(moves.starts) - 1, states.count + 2), np.float32)
        self._actions = np.zeros((len(self._tiles.states), states.count * SIMD_WIDTH), np.float32)

    def ask(self, request: Request, score: sweeps.Score, each: Any) -> None:
        """Fill in the policy of an agent in seat 0, whose points are `score[1]`."""
        states, lanes = self._states, self._tiles.states.ravel()
        engine, size = states.engine, states.game.size(request.features)
        engine.states["score"][:, :2] = score[::-1]

        def seen(own: Any, other: Any) -> tuple[Array, Array]:
            transitions.seat_players(engine.states, 0, own)
            transitions.seat_players(engine.states, 1, other)
            engine.write_observations(engine.all_env_ids)
            return engine.out.observations[:, 0, :size].copy(), engine.out.masks[:, 0].copy()

        # Each feature tells of one player only, so two tables make all the observations.
        low, high = states.players[:1], states.players[-1:]
        (own, unarmed), (_, armed) = seen(states.players, low), seen(states.players, high)
        others = seen(low, states.players)[0][lanes]
        others[:, (is_own := (own != own[0]).any(0))] = 0
        own[:, ~is_own] = 0
        can_be_hit = states.moves.can_be_hit[lanes]

        def probs_in(state: int) -> Array:
            probs = np.zeros((states.moves.counts[state, 1], len(lanes)), np.float32)
            if len(probs) == 1:
                return probs + 1
            masks = np.stack([unarmed[state], armed[state]]).take(can_be_hit, 0)
            weights = request.weights(others + own[state], masks.copy())
            sum_by_option(
                np.ascontiguousarray(weights, np.float32), masks, states.option_of[state], probs
            )
            return probs

        self._policy.is_listed.fill(False)
        for place, probs in enumerate(each(probs_in, self._policy.order)):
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
        return float(self.values[self._states.start, self._states.start])

    def start_from_below(self, score: sweeps.Score, later: Mapping[sweeps.Score, float]) -> None:
        """Where the round need never end, the value is 0 and the actions keep it going."""
        count = self._states.count
        self.values.fill(-1)
        self.values[:count, :count] = 0
        while self.sweep(STALL) and self.values.max() == 0:
            pass
        sweeps.fill_arrivals(self.values, score, self._states.game.rules["points_to_win"], later)
        worst = min(self.values[count:].min(), self.values[:, count:].min(), 0)
        self.values[:count, :count] *= -worst

    def start_from_above(self, score: sweeps.Score, later: Mapping[sweeps.Score, float]) -> None:
        self.values.fill(0)  # Endless play.
        sweeps.fill_arrivals(self.values, score, self._states.game.rules["points_to_win"], later)
        self.values[: self._states.count, : self._states.count] = self.values.max()

    def actions(self) -> Array:
        count = self._states.count
        by_lane = self._actions.astype(np.uint8).reshape(-1, count, SIMD_WIDTH).transpose(0, 2, 1)
        actions = np.empty((count, count), np.uint8)
        actions[self._tiles.states] = by_lane
        return actions
