"""A solver's agent in a batch whose games differ in their rules."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.core.game import Game
from dicegym.envs.seating.population import mixed_with_seed
from dicegym.envs.stepping.backend import Places
from .base import Agent

MOST_SOLUTIONS = 6
"""Each solution takes hundreds of megabytes, and all are in memory at once."""


class OnePerVariation(Agent):
    """Holds an agent for each set of rules, and asks each about its own games."""

    greedy_choices = ()

    def __init__(self, name: str, make_agent: Callable[[Game], Agent], game: Game) -> None:
        if len(game.rule_sets) > MOST_SOLUTIONS:
            raise InputError(
                f"{name} holds a solution for each set of rules, {MOST_SOLUTIONS} at most, and "
                f"rule_variations has {len(game.rule_sets):,}. Use heuristic for any number"
            )
        self._fit(game)
        self.needs = replace(self.needs, env=game.provenance())
        self._agents = {each.rules_key: make_agent(each) for each in game.rule_sets}

    def act_in_games(self, observations: Array, masks: Array, places: Places) -> Array:
        games, noise = places.games(), mixed_with_seed(places.noise(), self._own_seed)
        actions = np.empty(len(masks), np.int64)
        for key, agent in self._agents.items():
            if rows := [row for row, game in enumerate(games) if game.rules_key == key]:
                actions[rows] = agent.sample(observations[rows], masks[rows], noise[rows])
        return actions

    def _weights(self, observations: Array, masks: Array) -> Array:
        raise InputError("this agent needs each game's rules, and plays only as an env's opponent")
