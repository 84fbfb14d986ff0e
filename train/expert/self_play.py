"""Positions to learn from: where the best plan of a turn leads, and where a close rival does."""

from typing import NamedTuple

import numpy as np

from dicegym.agents.qwixx.expert.agent import best_plans, judge_plans
from dicegym.agents.qwixx.expert.outcomes import INPUTS, after_whites
from dicegym.agents.qwixx.expert.value_network import ValueNetwork
from dicegym.common.jit import Array, kernel
from dicegym.envs.core.config import Setup
from dicegym.envs.core.engine import Engine
from dicegym.envs.qwixx.lookahead import NOW, after_color
from dicegym.envs.qwixx.rules import PASS

from .next_roll import expected_chances

CLOSE, WILD = 0.08, 1.5
"""Rivals are drawn by their distance from the best plan, on this scale of log-odds. In a fifth of
the games it is wider, up to `WILD`, so that the network also knows what poor play leads to."""
EXPLORATION = 0.2
"""The share of turns in which the rival is played."""


@kernel
def carry_out(games: Array, table: Array, scratch: Array, plans: Array) -> None:
    """Bring each game to where its plan leads, short of the next roll."""
    for i in range(len(games)):
        scratch[NOW] = games[i]
        both = after_whites(scratch, table[0], plans[i].white, plans[i].others_white)
        games[i] = after_color(scratch, table[0], both, plans[i].color)
        games[i].active, games[i].active_marked = 1 - games[i].active, False


class Pairs(NamedTuple):
    inputs: Array
    chances: Array


class SelfPlay:
    def __init__(self, games: int, seed: int) -> None:
        self.engine = Engine(Setup.read("qwixx", {"features": "raw"}), games)
        self.engine.reset(seed)
        self._rng = np.random.default_rng(seed)
        self._scales = np.full(games, CLOSE)
        self._scales[: games // 5] = np.geomspace(CLOSE, WILD, games // 5)

    def pairs(self, network: ValueNetwork) -> Pairs:
        """Play one turn of every game. The chances are the mean over the roll after it."""
        game = self.engine.game
        inputs, games = self.turn(network)
        chances = expected_chances(game, network, games)
        return Pairs(inputs.reshape(-1, 2, INPUTS), chances.reshape(-1, 2))

    def turn(self, network: ValueNetwork) -> tuple[Array, Array]:
        """Where the best plan and its rival lead, as inputs and as games, unless the game ends."""
        game, games = self.engine.game, self.engine.games
        plans, ends, values = judge_plans(game, network, games, np.full((len(games), 3), -1))
        best = best_plans(plans, ends, values)
        rival = self._rivals(plans, ends, values, best)
        goes_on = np.isnan(plans["result"][best])
        both = plans.take(np.stack([best, rival], 1)[goes_on].ravel())
        after = np.repeat(games[goes_on], 2)
        carry_out(after, game.rule_table, np.zeros(3, game.record), both)
        explores = goes_on & (self._rng.random(len(games)) < EXPLORATION)
        self._play(plans.take(np.where(explores, rival, best)))
        return both["inputs"], after

    def _rivals(self, plans: Array, ends: Array, values: Array, best: Array) -> Array:
        """In each game, a plan in which one player deviates. The best plan, if there is none."""
        counts = np.diff(ends, prepend=0)
        starts, own_best = ends - counts, np.repeat(best, counts)
        white, others, color = (
            plans[part] == plans[part][own_best] for part in ("white", "others_white", "color")
        )
        distance = np.abs(values - values[own_best])
        fits = (others | white & color) & (distance > 1e-5) & np.isnan(plans["result"])
        luck = np.repeat(self._scales, counts) * self._rng.gumbel(size=len(plans))
        merit = np.where(fits, luck - distance, -np.inf)
        merit[best] = -1e9
        top = np.flatnonzero(merit == np.repeat(np.maximum.reduceat(merit, starts), counts))
        return top[np.searchsorted(top, starts)]

    def _play(self, plan: Array) -> None:
        engine = self.engine
        rows, rollers = engine.all_rows, engine.games["active"].copy()
        actions = np.full((len(rows), 2), PASS)
        actions[rows, rollers], actions[rows, 1 - rollers] = plan["white"], plan["others_white"]
        engine.step(actions, rows)
        actions[rows, rollers], actions[rows, 1 - rollers] = plan["color"], PASS
        engine.step(actions, rows)
        engine.reset(rows=np.flatnonzero(engine.out.terminated))
