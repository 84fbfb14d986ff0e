"""Counting the steps that a user's own algorithm takes on the envs of its task."""

from dataclasses import replace
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from dicegym.common.compiled.jit import Array
from dicegym.envs.adapters.pettingzoo_inspect import engine_of
from dicegym.envs.core.kernels import PLAYING
from dicegym.envs.stepping.engine import Engine


class StepCounter:
    """Counts steps, where a step is one decision of the learner's.

    A `VecEnv` counts its own steps. In other envs the algorithm plays every seat. In self-play the
    decisions of all seats count. Otherwise the seat with the fewest decisions counts as the
    learner's.
    """

    def __init__(self, num_players: int, is_self_play: bool) -> None:
        self.venvs: list[Any] = []
        self._is_self_play = is_self_play
        self._by_seat = np.zeros(num_players, np.int64)
        self._most_games = 0

    def __deepcopy__(self, memo: dict[int, Any]) -> "StepCounter":
        """Return this same counter, so that the steps on a copy of an env count too."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"venvs": []}

    @property
    def steps(self) -> int:
        own = self._by_seat.sum() if self._is_self_play else self._by_seat.min()
        return int(own) + sum(venv.steps_taken for venv in self.venvs)

    @property
    def has_counted_seats(self) -> bool:
        """Whether a decision was made in an env in which the algorithm plays every seat."""
        return bool(self._by_seat.any())

    @property
    def steps_at_once(self) -> int:
        """The most by which one step of all the envs can raise the count."""
        return self._most_games * len(self._by_seat) + sum(venv.num_envs for venv in self.venvs)

    def __call__(self, engine: Engine, env_ids: Array, actions: Array) -> None:
        """Count an engine's step. A seat has a choice if more than one bit of `legal` is set."""
        playing = env_ids[engine.states["status"][env_ids] == PLAYING]
        legal = engine.states["legal"][playing, : len(self._by_seat)]
        self._by_seat += np.count_nonzero(legal & (legal - 1), axis=0)
        self._most_games = max(self._most_games, len(env_ids))

    def add(self, seats: list[int]) -> None:
        """Count one decision for each of these seats."""
        self._by_seat[seats] += 1
        self._most_games = max(self._most_games, 1)

    def follow(self, env: Any) -> None:
        """Count a PettingZoo env's steps. In a third-party env, forced moves count too."""
        if engine := engine_of(env):
            engine.configure(replace(engine.config, watcher=self))
            engine.watch(self)
        else:
            env.step = _CountedStep(env, self)


class _CountedStep:
    """Replaces an env's `step` method. A wrapper would instead be recorded in the agent's file."""

    def __init__(self, env: Any, counter: StepCounter) -> None:
        self.env, self.counter = env, counter

    def __call__(self, action: Any) -> Any:
        env = self.env
        moves = {env.agent_selection: action} if isinstance(env, AECEnv) else action
        movers = [agent for agent, move in moves.items() if move is not None]
        self.counter.add([env.possible_agents.index(agent) for agent in movers])
        return type(env).step(env, action)


def count_as_one_learner(venv: Any, envs: list[Any]) -> None:
    """If a `StepCounter` follows the envs inside `venv`, make it count `venv`'s steps instead.

    The steps of `venv` are the learner's decisions only, without the opponents' moves.
    """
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
