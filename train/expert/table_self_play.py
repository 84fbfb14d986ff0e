"""Generates self-play training data for the network that plays with three to five players.

As in `self_play`, each turn gives a pair of positions. The first follows from the actions that
`plan_turns` chooses. The second follows from an *alternative*, in which a single player deviates
from those actions.
"""

import numpy as np

from dicegym.agents.qwixx.expert.table_network import FEWEST_PLAYERS, INPUTS, TableNetwork, describe
from dicegym.agents.qwixx.expert.turn_search import plan_turns
from dicegym.common.compiled.jit import Array, kernel
from dicegym.envs.qwixx.rules import MAX_PLAYERS, PASS
from dicegym.envs.search.simulator import make_simulator
from dicegym.envs.search.states import States
from .self_play import Pairs
from .table_model import ABSENT

CLOSE, WILD = 0.015, 0.3
"""The temperature, in win shares, of the softmax that samples the alternative.

Most games use `CLOSE`. A fifth of them use higher temperatures, up to `WILD`, so that the network
also learns the positions that poor play leads to.
"""
EXPLORATION, WILD_EXPLORATION = 0.3, 0.8
"""The share of turns that continue with the alternative, at the temperatures `CLOSE` and `WILD`."""
BIASES = -0.08, 0.12
"""The range of the bias that seat 0 adds to the value of passing.

A quarter of the games have such a bias, and none of those games has a raised temperature. A biased
player consistently passes too rarely or too often. When the network grades an agent that plays like
this, many small errors on that agent's positions add up. So the network must also be trained on
such positions.
"""
ROLLS = 6
"""The number of rolls that a target is averaged over. Both positions of a pair get the same rolls.
"""
_WHITE_DICE = np.array(sorted(np.ndindex(6, 6), key=sum)) + 1
"""The 36 rolls of the white dice, sorted by their sum."""


@kernel
def _describe_all(states: Array, players: int, inputs: Array) -> None:
    for i, state in enumerate(states):
        describe(state, players, state.active, inputs[i])


class _GamesOfOneSize:
    """A batch of games that all have the same number of players."""

    def __init__(self, players: int, games: int, rng: np.random.Generator) -> None:
        self._simulator = make_simulator("qwixx", num_players=players)
        self._game, self._players, self._rng = self._simulator._game, players, rng
        self._states = self._simulator.initial(games, rng=rng)
        self._scales = np.full(games, CLOSE)
        self._scales[: games // 5] = np.geomspace(CLOSE, WILD, games // 5)
        self._exploration = np.interp(self._scales, (CLOSE, WILD), (EXPLORATION, WILD_EXPLORATION))
        self._biases = np.zeros(games)
        self._biases[-(games // 4) :] = np.linspace(*BIASES, games // 4)
        self._exploration[self._biases != 0] = 0.05

    def turn(self, network: TableNetwork) -> States:
        """Play one turn of every game, and restart the games that end.

        Return the states after the planned and the alternative turn, interleaved and before the
        next roll. A game is left out if either turn ends it.
        """
        simulator, rng, rows = self._simulator, self._rng, np.arange(len(self._states))
        plans = plan_turns(self._game, network, self._states._records)
        rollers = self._states._records["active"].astype(np.int64)
        whites = plans["whites"][:, None, : self._players].repeat(2, axis=1)
        whites[:, :, 0] = self._biased(plans["values"][:, 0], whites[:, 0, 0])[:, None]
        # The roller deviates in half of the games: in a quarter with the color action, and in a
        # quarter with the white action. In the other half, another player deviates.
        draws = rng.random(len(rows))
        others = (rollers + rng.integers(1, self._players, len(rows))) % self._players
        seats = np.where(draws < 0.5, rollers, others)
        best = whites[rows, 0, seats]
        alternative = self._alternatives(plans["values"][rows, seats], best)
        whites[rows, 1, seats] = np.where(draws < 0.25, best, alternative)
        both = self._states[rows.repeat(2)]
        both, _ = simulator.step(both, whites.reshape(len(both), -1), rng=rng)

        plans = plan_turns(self._game, network, both._records).reshape(-1, 2)
        colors = plans["color"].copy()
        for side in range(2):
            biased = self._biased(plans["values"][:, side, 0], colors[:, side])
            colors[:, side] = np.where(rollers == 0, biased, colors[:, side])
        alternative = self._alternatives(plans["values"][rows, 1, rollers], colors[:, 1])
        colors[:, 1] = np.where(whites[rows, 1, seats] == best, alternative, colors[:, 1])
        parents, moves, after = simulator.afterstates(both, rollers.repeat(2))
        goes_on = np.flatnonzero((moves == colors.ravel()[parents]) & ~after.terminated)
        outcomes = np.full((len(rows), 2), -1)
        outcomes.flat[parents[goes_on]] = goes_on

        played = outcomes[rows, (rng.random(len(rows)) < self._exploration).astype(int)]
        pool = simulator.concatenate([after, simulator.initial(len(rows), rng=rng)])
        self._states = simulator.roll(
            pool[np.where(played < 0, len(after) + rows, played)], rng=rng
        )
        return after[outcomes[(outcomes >= 0).all(1)].ravel()]

    def _biased(self, values: Array, best: Array) -> Array:
        """Return seat 0's actions, with its bias applied to the value of passing.

        The bias is scaled by `4 p (1 - p)` for the win share p, so it fades as the game gets
        decided.
        """
        scores = np.nan_to_num(values, nan=-1.0)
        scores[:, PASS] += self._biases * 4 * scores[:, PASS] * (1 - scores[:, PASS])
        return np.where((self._biases != 0) & (scores.max(1) >= 0), scores.argmax(1), best)

    def _alternatives(self, values: Array, best: Array) -> Array:
        """Sample an action other than `best` for each row of values, or `best` if there is none."""
        scores = np.nan_to_num(values, nan=-np.inf, neginf=-np.inf) / self._scales[:, None]
        scores += self._rng.gumbel(size=scores.shape)
        scores[np.arange(len(best)), best] = -1e9
        alternatives: Array = scores.argmax(1)
        return alternatives

    def pairs(self, network: TableNetwork) -> Pairs:
        """Play one turn, and return the pairs with targets averaged over `ROLLS` rolls."""
        states = self.turn(network)
        inputs = np.full((len(states), MAX_PLAYERS, INPUTS), ABSENT, np.int32)
        _describe_all(states._records, self._players, inputs)
        dice = self._stratified_rolls(len(states) // 2).repeat(2, axis=0).reshape(-1, 6)
        rolled = self._simulator.roll(states[np.arange(len(states)).repeat(ROLLS)], chance=dice)
        by_seat = plan_turns(self._game, network, rolled._records)["shares"]
        by_seat = by_seat.reshape(-1, ROLLS, MAX_PLAYERS).mean(1)
        seats = (states._records["active"][:, None] + np.arange(self._players)) % self._players
        shares = np.zeros(by_seat.shape, np.float32)
        shares[:, : self._players] = np.take_along_axis(by_seat, seats, 1)
        return Pairs(inputs.reshape(-1, 2, MAX_PLAYERS, INPUTS), shares.reshape(-1, 2, MAX_PLAYERS))

    def _stratified_rolls(self, count: int) -> Array:
        """Sample `count` sets of six rolls, stratified to reduce the variance of their mean.

        Each set covers the range of white sums evenly, and has every face of each colored die once.
        """
        step = len(_WHITE_DICE) // ROLLS
        white = _WHITE_DICE[step * np.arange(ROLLS) + self._rng.integers(step, size=(count, 1))]
        faces = np.broadcast_to(np.arange(1, ROLLS + 1)[:, None], (count, ROLLS, 4))
        return np.concatenate([white, self._rng.permuted(faces, axis=1)], axis=2)


class TableGames:
    """Equally many self-play games with three, four and five players."""

    def __init__(self, games: int, seed: int) -> None:
        rng, sizes = np.random.default_rng(seed), range(FEWEST_PLAYERS, MAX_PLAYERS + 1)
        self._groups = [_GamesOfOneSize(players, games // len(sizes), rng) for players in sizes]

    def turn(self, network: TableNetwork) -> None:
        for group in self._groups:
            group.turn(network)

    def pairs(self, network: TableNetwork) -> Pairs:
        """Play one turn of every game, and return the pairs of all player counts together."""
        parts = [group.pairs(network) for group in self._groups]
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))
