"""Counting the steps that a user's own algorithm takes on the envs of its task."""

from dataclasses import replace
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from dicegym.common.jit import Array
from dicegym.envs.adapters.pettingzoo_inspect import engine_of
from dicegym.envs.core.engine import Engine
from dicegym.envs.core.kernels import PLAYING


class StepCounter:
    """A step is a decision of the learner's.

    A `VecEnv` with one learner knows its own. In other envs the algorithm plays every seat. All
    of them count in self-play, and otherwise the one with the fewest decisions is taken as its own.
    """

    def __init__(self, num_players: int, is_self_play: bool) -> None:
        self.venvs: list[Any] = []
        self._is_self_play = is_self_play
        self._by_seat = np.zeros(num_players, np.int64)
        self._most_games = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> "StepCounter":
        """A copy of an env is counted with its original."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"venvs": []}

    @property
    def steps(self) -> int:
        own = self._by_seat.sum() if self._is_self_play else self._by_seat.min()
        return int(own) + sum(venv.steps_taken for venv in self.venvs)

    @property
    def steps_at_once(self) -> int:
        """The most that one step of all the envs adds."""
        return self._most_games * len(self._by_seat) + sum(venv.num_envs for venv in self.venvs)

    def __call__(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        """As an engine's watcher. `legal` is a bit set, so a choice is more than one bit."""
        playing = env_ids[engine.states["status"][env_ids] == PLAYING]
        legal = engine.states["legal"][playing, : len(self._by_seat)]
        self._by_seat += np.count_nonzero(legal & (legal - 1), axis=0)
        self._most_games = max(self._most_games, len(env_ids))

    def add(self, seats: list[int]) -> None:
        self._by_seat[seats] += 1
        self._most_games = max(self._most_games, 1)

    def follow(self, env: Any) -> None:
        """Count a PettingZoo env's steps. In a game that is not ours, forced moves count too."""
        if engine := engine_of(env):
            engine.configure(replace(engine.config, watcher=self))
            engine.watch(self)
        else:
            env.step = _CountedStep(env, self)


class _CountedStep:
    """Stands for an env's `step`. A wrapper would count as part of what an agent is trained on."""

    def __init__(self, env: Any, counter: StepCounter) -> None:
        self.env, self.counter = env, counter

    def __call__(self, action: Any) -> Any:
        env = self.env
        moves = {env.agent_selection: action} if isinstance(env, AECEnv) else action
        movers = [agent for agent, move in moves.items() if move is not None]
        self.counter.add([env.possible_agents.index(agent) for agent in movers])
        return type(env).step(env, action)


def count_as_one_learner(venv: Any, envs: list[Any]) -> None:
    """If `venv` was made of envs that are counted, let it count, without its opponents' moves."""
    counter = None
    for engine in getattr(venv.backend, "engines", [venv.backend]):
        if isinstance(engine.config.watcher, StepCounter):
            counter = engine.config.watcher
            engine.watch(None)
    for env in envs:
        if isinstance(env.step, _CountedStep):
            counter = env.step.counter
            del env.step
    if counter:
        counter.venvs.append(venv)
