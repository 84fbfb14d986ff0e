"""Positions to learn from at tables of three to five: a turn's outcome, and a close alternative."""

import numpy as np

from dicegym.agents.qwixx.expert.table_network import FEWEST_PLAYERS, INPUTS, TableNetwork, describe
from dicegym.agents.qwixx.expert.turn_search import plan_turns
from dicegym.common.jit import Array, kernel
from dicegym.envs.adapters.simulator import make_simulator
from dicegym.envs.core.states import States
from dicegym.envs.qwixx.rules import MAX_PLAYERS, PASS
from .self_play import Pairs
from .table_model import ABSENT

CLOSE, WILD = 0.015, 0.3
"""Alternatives are drawn by their distance from the best, on this scale of win shares. In a fifth
of the games it is wider, up to `WILD`, so that the network also knows what poor play leads to."""
EXPLORATION, WILD_EXPLORATION = 0.3, 0.8
"""The share of turns in which the alternative is played."""
BIASES = -0.08, 0.12
"""In another quarter, seat 0 always rates a pass too low or too high, within this range. A grade
adds up many small errors on the positions of such a player, so the network must know them."""
ROLLS = 6
"""A target is the mean over so many rolls, which both positions of a pair share."""
_WHITE_DICE = np.array(sorted(np.ndindex(6, 6), key=sum)) + 1


@kernel
def _describe_all(states: Array, players: int, inputs: Array) -> None:
    for i, state in enumerate(states):
        describe(state, players, state.active, inputs[i])


class _Table:
    """Games with one number of players."""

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
        """Play a turn. Return the best outcome and an alternative, for each game that goes on."""
        simulator, rng, rows = self._simulator, self._rng, np.arange(len(self._states))
        plans = plan_turns(self._game, network, self._states._records)
        rollers = self._states._records["active"].astype(np.int64)
        whites = plans["whites"][:, None, : self._players].repeat(2, axis=1)
        whites[:, :, 0] = self._biased(plans["values"][:, 0], whites[:, 0, 0])[:, None]
        # The roller deviates in half of the games, and in half of those with the color cross.
        lots = rng.random(len(rows))
        others = (rollers + rng.integers(1, self._players, len(rows))) % self._players
        seats = np.where(lots < 0.5, rollers, others)
        best = whites[rows, 0, seats]
        alternative = self._alternatives(plans["values"][rows, seats], best)
        whites[rows, 1, seats] = np.where(lots < 0.25, best, alternative)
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
        """Give the choices of seat 0. Its bias is in proportion to what is still at stake."""
        merit = np.nan_to_num(values, nan=-1.0)
        merit[:, PASS] += self._biases * 4 * merit[:, PASS] * (1 - merit[:, PASS])
        return np.where((self._biases != 0) & (merit.max(1) >= 0), merit.argmax(1), best)

    def _alternatives(self, values: Array, best: Array) -> Array:
        """Draw another action for each row of values, or `best` if there is none."""
        merit = np.nan_to_num(values, nan=-np.inf, neginf=-np.inf) / self._scales[:, None]
        merit += self._rng.gumbel(size=merit.shape)
        merit[np.arange(len(best)), best] = -1e9
        alternatives: Array = merit.argmax(1)
        return alternatives

    def pairs(self, network: TableNetwork) -> Pairs:
        states = self.turn(network)
        inputs = np.full((len(states), MAX_PLAYERS, INPUTS), ABSENT, np.int32)
        _describe_all(states._records, self._players, inputs)
        dice = self._spread_rolls(len(states) // 2).repeat(2, axis=0).reshape(-1, 6)
        rolled = self._simulator.roll(states[np.arange(len(states)).repeat(ROLLS)], chance=dice)
        by_seat = plan_turns(self._game, network, rolled._records)["shares"]
        by_seat = by_seat.reshape(-1, ROLLS, MAX_PLAYERS).mean(1)
        seats = (states._records["active"][:, None] + np.arange(self._players)) % self._players
        shares = np.zeros(by_seat.shape, np.float32)
        shares[:, : self._players] = np.take_along_axis(by_seat, seats, 1)
        return Pairs(inputs.reshape(-1, 2, MAX_PLAYERS, INPUTS), shares.reshape(-1, 2, MAX_PLAYERS))

    def _spread_rolls(self, count: int) -> Array:
        """Draw fair rolls that cover the white sums evenly, and each colored die's faces once."""
        step = len(_WHITE_DICE) // ROLLS
        white = _WHITE_DICE[step * np.arange(ROLLS) + self._rng.integers(step, size=(count, 1))]
        faces = np.broadcast_to(np.arange(1, ROLLS + 1)[:, None], (count, ROLLS, 4))
        return np.concatenate([white, self._rng.permuted(faces, axis=1)], axis=2)


class TableGames:
    """As many games at each table."""

    def __init__(self, games: int, seed: int) -> None:
        rng, sizes = np.random.default_rng(seed), range(FEWEST_PLAYERS, MAX_PLAYERS + 1)
        self._tables = [_Table(players, games // len(sizes), rng) for players in sizes]

    def turn(self, network: TableNetwork) -> None:
        for table in self._tables:
            table.turn(network)

    def pairs(self, network: TableNetwork) -> Pairs:
        """Play one turn of every game. The win shares are means over some rolls after it."""
        parts = [table.pairs(network) for table in self._tables]
        return Pairs(*map(np.concatenate, zip(*parts, strict=True)))
