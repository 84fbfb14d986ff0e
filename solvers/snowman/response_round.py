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
from dicegym.common.compiled.vectors import SIMD_WIDTH, aligned_zeros
from dicegym.solvers.grading import Request
from . import slow_pairs, sweeps, transitions
from .response_sweep import STALL, Scratch, update_tiles
from .states import PlayerStates
from .tiles import (
    TiledPolicy,
    Tiles,
    afterstates_of,
    append_state,
    arrange_in_tiles,
    in_sweep_order,
    make_tiles,
    mark_played,
    sum_by_option,
)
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
        lanes, self._groups = arrange_in_tiles(moves, groups)
        self._tiles = make_tiles(moves, lanes)
        self._policy = TiledPolicy.empty(moves, self._tiles, np.concatenate(groups))
        self.values = np.zeros((states.count + 2, states.count + 2), np.float32)
        self._halfway = np.zeros((len(moves.starts) - 1, states.count + 2), np.float32)
        self._actions = aligned_zeros(len(lanes), states.count, SIMD_WIDTH)
        self._before = np.zeros_like(self.values)  # The values before the last `raise_slow_pairs`.
        self._all_options = self._shortlist = self._plan(self._tiles)
        # The options that the responder takes in this round so far, and that it took in the last.
        self._played = self._played_before = np.zeros(moves.options.shape, bool)
        self._idle_scratch: list[Scratch] = []

    def _plan(self, tiles: Tiles) -> tuple[Tiles, list[Array]]:
        """Return the tiles, and the afterstates that each group of them needs."""
        return tiles, [afterstates_of(tiles, group) for group in self._groups]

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

    def sweep(self, mode: int, *, shortlist: bool = False) -> float:
        """Update every value once, and return the largest change.

        With `shortlist`, try only the options that `update_shortlist` has picked.
        """
        moves, change = self._states.moves, 0.0
        tiles, afterstates = self._shortlist if shortlist else self._all_options
        shared = moves, tiles, self._policy, self._halfway, self.values, self._actions, mode

        def update(numbers: Array) -> float:
            try:
                work = self._idle_scratch.pop()
            except IndexError:
                work = Scratch.empty(moves)
            largest = update_tiles(numbers, *shared, work)
            self._idle_scratch.append(work)
            return largest

        for group, needed in zip(self._groups, afterstates, strict=True):
            self._parallel_map(sweeps.average_rows, needed, moves, self.values, self._halfway)
            change = max(change, *self._parallel_map(update, group))
        return change

    def update_shortlist(self) -> None:
        """Shortlist the options that the responder takes against any state of the agent.

        Those of the previous round stay on the list, because the actions of a round's first sweeps
        are poor guesses.
        """
        states, lanes = self._states, self._tiles.states
        self._played = np.zeros_like(self._played)
        mark_played(lanes, self._actions, states.option_of, self._played)
        allowed = self._played | self._played_before
        self._shortlist = self._plan(make_tiles(states.moves, lanes, allowed))

    def raise_slow_pairs(self) -> float:
        """Look far ahead where the values have risen most, and return the largest gain.

        The rises count from the start of the previous call, so they include that call's gains.
        """
        states, lanes = self._states, self._tiles.states.ravel()
        rises = np.subtract(self.values, self._before, out=self._before)
        mine, theirs = slow_pairs.fastest_rising(rises)
        self._before[:] = self.values
        tile, lane = np.divmod(np.unique(lanes, return_index=True)[1][mine], SIMD_WIDTH)
        option = states.option_of[mine, self._actions[tile, theirs, lane].astype(int)]
        place = np.argsort(self._policy.order)[theirs]
        pairs = np.rec.fromarrays([mine, theirs, tile, lane, place, option], slow_pairs.PAIR)
        in_order = np.asarray(pairs)[np.lexsort((option, mine))]
        return slow_pairs.raise_values(in_order, states.moves, self._policy, self.values)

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
        count, self._played_before = self._states.count, self._played
        # First find the states from which the round may have to end, by spreading -1 backwards from
        # the arrivals at the Pole.
        self.values.fill(-1)
        self.values[:count, :count] = 0
        while self.sweep(STALL) and self.values.max() == 0:
            pass
        sweeps.fill_arrivals(self.values, score, self._states.game.rules["points_to_win"], later)
        worst = min(self.values[count:].min(), self.values[:, count:].min(), 0)
        self.values[:count, :count] *= -worst
        self._before[:] = self.values

    def start_from_above(self, score: sweeps.Score, later: Mapping[sweeps.Score, float]) -> None:
        """Set the values to an upper bound: the best result of the round, or 0 if that is more."""
        self.values.fill(0)  # Endless play is worth 0.
        sweeps.fill_arrivals(self.values, score, self._states.game.rules["points_to_win"], later)
        self.values[: self._states.count, : self._states.count] = self.values.max()

    def actions(self) -> Array:
        """Return the responder's action for each of its states and each state of the agent."""
        count = self._states.count
        by_lane = self._actions.astype(np.uint8).transpose(0, 2, 1)
        actions = np.empty((count, count), np.uint8)
        actions[self._tiles.states] = by_lane
        return actions
