import itertools

import numpy as np
from gymnasium import spaces
from pettingzoo.utils import BaseParallelWrapper

from dicegym.envs import qwixx_v0


class Doubled(BaseParallelWrapper):
    """Doubles the rewards, and the observation vector by repeating it."""

    def observation_space(self, agent):

        inner = self.env.observation_space(agent)
        return spaces.Box(np.tile(inner.low, 2), np.tile(inner.high, 2))

    def reset(self, seed=None, options=None):
        seen, infos = self.env.reset(seed=seed, options=options)
        return self._twice(seen), infos

    def step(self, actions):
        seen, rewards, *rest = self.env.step(actions)
        return self._twice(seen), {agent: 2 * r for agent, r in rewards.items()}, *rest

    def _twice(self, seen):
        return {agent: vector[None].repeat(2, 0).ravel() for agent, vector in seen.items()}


class Passing(BaseParallelWrapper):
    """Changes nothing."""


class Reversed(BaseParallelWrapper):
    """Keeps the observation's size, and gives it in reverse order."""

    def reset(self, seed=None, options=None):
        seen, infos = self.env.reset(seed=seed, options=options)
        return self._reversed(seen), infos

    def step(self, actions):
        seen, *rest = self.env.step(actions)
        return self._reversed(seen), *rest

    def _reversed(self, seen):
        return {a: {**o, "observation": o["observation"][::-1].copy()} for a, o in seen.items()}


_PENALTIES = itertools.cycle([3, 4])


def varied_solitaire():
    return qwixx_v0.parallel_env(num_players=1, penalties_to_end=next(_PENALTIES))


class DropsOptions(BaseParallelWrapper):
    def reset(self, seed=None, options=None):
        return self.env.reset(seed=seed)


class Handicap(BaseParallelWrapper):
    def reset(self, seed=None, options=None):
        self.env.reset(seed=seed, options=options)
        position = self.env.unwrapped.position()
        position["sheets"][0]["penalties"] = 1
        return self.env.reset(seed=seed, options={**(options or {}), "position": position})


class OneStep(BaseParallelWrapper):
    def step(self, actions):
        seen, rewards, terminations, truncations, infos = self.env.step(actions)
        self.agents = []
        return seen, rewards, terminations, dict.fromkeys(truncations, True), infos

    def reset(self, seed=None, options=None):
        vars(self).pop("agents", None)
        return self.env.reset(seed=seed, options=options)
