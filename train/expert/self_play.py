"""Generates training data for the two-player network by self-play.

Each turn gives a pair of positions: the position after the best outcome of the turn, and the
position after an *alternative*, which is a sampled outcome of similar value. Training on such pairs
teaches the small differences in value that decide the agent's moves.
"""

from typing import NamedTuple

import numpy as np

from dicegym.agents.qwixx.expert.agent import all_actions, evaluate_outcomes, maximin_outcomes
from dicegym.agents.qwixx.expert.outcomes import INPUTS, after_whites
from dicegym.agents.qwixx.expert.value_network import ValueNetwork
from dicegym.common.compiled.jit import Array, Record, kernel
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.qwixx.lookahead import NOW, after_color
from dicegym.envs.qwixx.rules import PASS
from dicegym.envs.stepping.engine import Engine
from .next_roll import expected_win_probs

CLOSE, WILD = 0.08, 1.5
"""The temperature, in log-odds, of the softmax that samples the alternative.

Most games use `CLOSE`. A fifth of them use higher temperatures, up to `WILD`, so that the network
also learns the positions that poor play leads to.
"""
EXPLORATION = 0.2
"""The share of turns in which the game continues with the alternative, and not the best outcome."""


@kernel
def _apply_outcomes(states: Array, rules: Record, scratch: Array, outcomes: Array) -> None:
    """Apply one outcome to each state in place, stopping before the next roll."""
    for i in range(len(states)):
        scratch[NOW] = states[i]
        both = after_whites(scratch, rules, outcomes[i].white, outcomes[i].others_white)
        states[i] = after_color(scratch, rules, both, outcomes[i].color)
        states[i].active, states[i].active_marked = 1 - states[i].active, False


class Pairs(NamedTuple):
    """Pairs of positions as network inputs, and their target values. Axis 1 has length 2."""

    inputs: Array
    win_probs: Array


class SelfPlayGames:
    """A batch of two-player games, each of which restarts when it ends."""

    def __init__(self, games: int, seed: int) -> None:
        self.engine = Engine(EnvConfig.from_kwargs("qwixx", {"features": "raw"}), games)
        self.engine.reset(seed)
        self._rng = np.random.default_rng(seed)
        self._scales = np.full(games, CLOSE)
        self._scales[: games // 5] = np.geomspace(CLOSE, WILD, games // 5)

    def pairs(self, network: ValueNetwork) -> Pairs:
        """Play one turn of every game. Return the pairs, with targets averaged over all rolls."""
        game = self.engine.game
        inputs, states = self.turn(network)
        win_probs = expected_win_probs(game, network, states)
        return Pairs(inputs.reshape(-1, 2, INPUTS), win_probs.reshape(-1, 2))

    def turn(self, network: ValueNetwork) -> tuple[Array, Array]:
        """Play one turn of every game.

        Return the positions after the best and the alternative outcome, interleaved, both as
        network inputs and as states. Games that the best outcome ends are left out.
        """
        game, states = self.engine.game, self.engine.states
        outcomes, ends, values = evaluate_outcomes(game, network, states, all_actions(len(states)))
        best = maximin_outcomes(outcomes, ends, values)
        alternative = self._alternatives(outcomes, ends, values, best)
        goes_on = np.isnan(outcomes["result"][best])
        both = outcomes.take(np.stack([best, alternative], 1)[goes_on].ravel())
        after = np.repeat(states[goes_on], 2)
        _apply_outcomes(after, game.rules_record, np.zeros(3, game.state_dtype), both)
        explores = goes_on & (self._rng.random(len(states)) < EXPLORATION)
        self._play(outcomes.take(np.where(explores, alternative, best)))
        return both["inputs"], after

    def _alternatives(self, outcomes: Array, ends: Array, values: Array, best: Array) -> Array:
        """For each game, sample an outcome that differs from `best` in only one player's actions.

        Outcomes are more likely the closer their value is to that of `best`, and are sampled with
        the Gumbel-max trick. A game without such an outcome gets its `best` outcome.
        """
        counts = np.diff(ends, prepend=0)
        starts, own_best = ends - counts, np.repeat(best, counts)
        white, others, color = (
            outcomes[part] == outcomes[part][own_best]
            for part in ("white", "others_white", "color")
        )
        distance = np.abs(values - values[own_best])
        fits = (others | (white & color)) & (distance > 1e-5) & np.isnan(outcomes["result"])
        noise = np.repeat(self._scales, counts) * self._rng.gumbel(size=len(outcomes))
        scores = np.where(fits, noise - distance, -np.inf)
        scores[best] = -1e9
        top = np.flatnonzero(scores == np.repeat(np.maximum.reduceat(scores, starts), counts))
        return top[np.searchsorted(top, starts)]

    def _play(self, outcome: Array) -> None:
        """Play both phases of each game's outcome, and restart the games that end."""
        engine = self.engine
        env_ids, rollers = engine.all_env_ids, engine.states["active"].copy()
        actions = np.full((len(env_ids), 2), PASS)
        actions[env_ids, rollers], actions[env_ids, 1 - rollers] = (
            outcome["white"],
            outcome["others_white"],
        )
        engine.step(actions, env_ids)
        actions[env_ids, rollers], actions[env_ids, 1 - rollers] = outcome["color"], PASS
        engine.step(actions, env_ids)
        engine.reset(env_ids=np.flatnonzero(engine.out.terminated))
