"""Whole games as text, behind Gymnasium's interface."""

import string
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dicegym.agents.opponents import bind_opponents
from dicegym.agents.text.decision import Decision, Prompter
from dicegym.common.compiled.jit import Array
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.adapters.gymnasium_env import DiceGymEnv
from dicegym.envs.core.config import EnvConfig
from .inputs import text_of
from .rewards import MoveRewards, no_move_cost

_LONGEST_PROMPT = 4096
_Info = dict[str, Any]


class _AnyText(spaces.Text):
    """Contains every string. Its length and its characters only matter for sampling."""

    def contains(self, x: object) -> bool:
        return isinstance(x, str)


class TextEnv(gymnasium.Env[str, str]):
    """One player's game, with prompts as observations and replies as actions.

    Make it with `TextGame.make_env`. A step's reward is minus the regret of its move, and forced
    moves are played without a prompt. `expert` plays the other seats, since its estimates assume
    opponents like itself.

    The info has the position's `observation` and `action_mask` as arrays. At the end of a game it
    also has `score` and `win_share`, and `illegal` if the last reply had no legal move.
    """

    def __init__(self, prompter: Prompter, reward_moves: MoveRewards) -> None:
        game = prompter.game
        config, self._prompter, self._reward_moves = EnvConfig.of(game), prompter, reward_moves
        opponents = []
        if game.num_players > 1:
            opponents = bind_opponents(game.spec.estimator, EnvDescription.of_config(config))
        self._env = DiceGymEnv(config, opponents, skip_forced=True, constant_info_keys=False)
        self._seen: tuple[Array, Array] | None = None
        """The observation and the mask of the decision that is due, if there is one."""
        self.observation_space = spaces.Text(_LONGEST_PROMPT, charset=string.printable)
        self.action_space = _AnyText(_LONGEST_PROMPT, min_length=0, charset=string.printable)

    def reset(self, *, seed: int | None = None, options: _Info | None = None) -> tuple[str, _Info]:
        """Start a game. `seed` and `options` mean the same as in the env over numbers."""
        observation, info = self._env.reset(seed=seed, options=options)
        super().reset(seed=None if seed is None else int(seed))
        self._seen = observation, info["action_mask"] != 0
        return self._decision().prompt(), _info(observation, info)

    def step(self, action: str) -> tuple[str, float, bool, bool, _Info]:
        """Play the move that a reply names. The reply is a string or a list of chat messages.

        A reply without a legal move resigns: the player passes until the game ends, and this step
        is charged the regret of all those passes, or of the worst legal move if that is more, and
        then a little extra. So resigning is always worse than passing to the end.
        """
        move = self._decision().read(text_of(action))
        if isinstance(move, int):
            reward = float(self._rewards()[move])
            info = self._play(move)
        else:
            # If the game went on, and each such reply had a cost of its own, a model that often
            # gives one would earn more by losing quickly than by playing well.
            game, worst, passes = self._prompter.game, np.nanmin(self._rewards()), 0.0
            while self._seen:
                passes += self._rewards()[game.idle_action]
                info = self._play(game.idle_action)
            reward = float(min(worst, passes)) - no_move_cost(game)
            info["illegal"] = True
        if self._seen:
            return self._decision().prompt(), reward, False, False, info
        return f"The game is over. Your score is {info['score']:.0f}.", reward, True, False, info

    def _decision(self) -> Decision:
        if not self._seen:
            raise RuntimeError("no game is in play: call reset() before step()")
        observation, mask = self._seen
        state = self._prompter.narrator.decode(observation)[0]
        return Decision(self._prompter, state, np.flatnonzero(mask).tolist())

    def _rewards(self) -> Array:
        assert self._seen
        observation, mask = self._seen
        rewards: Array = self._reward_moves(observation[None], mask[None])[0]
        return rewards

    def _play(self, action: int) -> _Info:
        observation, _, terminated, truncated, info = self._env.step(action)
        assert not truncated, "a time limit would leave the rest of the game's regret uncharged"
        self._seen = None if terminated else (observation, info["action_mask"] != 0)
        return _info(observation, info)


def _info(observation: Array, info: _Info) -> _Info:
    return {"observation": observation.copy(), **info}
