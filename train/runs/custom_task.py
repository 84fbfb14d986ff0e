"""What a user's training function is given: the task's settings, and ways to make its envs."""

import copy
import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.notices import note
from dicegym.envs.adapters.batch import Batch
from dicegym.envs.adapters.pettingzoo_inspect import engine_of
from dicegym.envs.functional.make import jax_env_of
from dicegym.envs.stepping.engine import MAX_GAMES
from dicegym.envs.stepping.start_states import set_start_states
from dicegym.train.results.checkpoints import Usage
from dicegym.train.sb3.envs.step_counter import StepCounter
from dicegym.train.sb3.self_play import SelfPlay
from dicegym.train.sb3.shaping import ArrayOrTensor
from dicegym.train.sb3.vec_env import SeatVecEnv
from .task import Task, training_seed


class CustomTask:
    """The argument `task` of a function `algorithm(task, seed, steps, report)`.

    Attributes:
        game: As in the config.
        rules: As in the config, with `rule_variations` among them if the config has any.
        opponents: As in the config.
        hyperparameters: As in the config.
        num_envs: As in the config.
        reward_scale: The factor that the function should apply. The envs' rewards are not scaled.
        evaluations: How often the config asks for a call of `report`, after the one at step 0.
        dice_seed: A seed for the function's own envs, whose games never occur in an evaluation.
        out: The run's folder.
    """

    def __init__(self, envs: "TaskEnvs", out: Path) -> None:
        config = envs.task.config
        variations = config.model_dump(include={"rule_variations"}, exclude_none=True)
        self.game = config.game
        self.rules = copy.deepcopy(config.rules | variations)
        self.opponents = copy.deepcopy(config.opponents)
        self.hyperparameters = copy.deepcopy(config.hyperparameters)
        self.num_envs = config.num_envs
        self.reward_scale = config.reward_scale
        self.evaluations = config.evaluation.times
        self.dice_seed = training_seed(config.seed)
        self.out = out
        self._envs = envs

    def make_venv(self, num_envs: int, learners: str = "one") -> SeatVecEnv:
        """Make a `to_sb3` env with the task's opponents and shaping. Each call has a new seed.

        With `learners="all"`, every seat is one env of the `VecEnv`, as in `to_sb3`. The training
        function then plays all the seats that the task gives to the opponent `"self"`.

        If you or an SB3 model seed the env with a number below 2**32, that seed is moved into the
        range of the training seeds, so that training never repeats an evaluation's games.
        """
        return self._envs.make_venv(num_envs, learners)

    def make_env(self) -> Any:
        """Make the PettingZoo env, with the config's wrappers. The function plays every seat."""
        return self._envs.make_env()

    def make_batch(self, num_games: int, *, copy: bool = True, autoreset: bool = True) -> Batch:
        """Make a batch, in which the function plays every seat. Each call has a new seed."""
        return self._envs.make_batch(num_games, copy, autoreset)

    def make_jax(self, api: str | None = None) -> Any:
        """Make the JAX env. Its steps cannot be counted, so the run trusts the reported steps."""
        return self._envs.make_jax(api)

    def self_play(self, venv: SeatVecEnv, agent: object, steps: int) -> None:
        """Use `agent` as the opponent `"self"` in `venv`, as the `SelfPlay` callback does.

        Call this before the first step and after each update, with the steps so far. It does
        nothing if `"self"` is not among the task's opponents, so one training function can serve
        all tasks.
        """
        self._envs.self_play(venv, agent, steps)

    def potential(self, observations: ArrayOrTensor) -> ArrayOrTensor:
        """Return the shaping potential of each observation, for a NumPy array or a torch tensor.

        If a critic learned from the shaped rewards times `reward_scale`, its value plus this
        potential is the value without shaping. The potential is zero if the config has no shaping.
        """
        self._envs.potential_was_used = True
        return self._envs.task.potential(observations)

    def steps_taken(self) -> int:
        """Count the learner's decisions so far, on all envs that this task has made.

        Copies of those envs in the same process count too. In `make_env` and `make_batch`, all
        seats count if the task is self-play, and otherwise only the seat with the fewest decisions.
        In a third-party game, `make_env` also counts forced moves.

        A run fails if its function reports fewer steps than this count, by more than 5% plus one
        step of all the envs.
        """
        return self._envs.counter.steps


class TaskEnvs:
    """Makes the envs for a user's training function, and tracks how they are used."""

    def __init__(self, task: Task) -> None:
        config = task.config
        self.task = task
        self.counter = StepCounter(task.env.num_players, bool(task.self_play_mix()))
        self.potential_was_used = False
        self._venvs: list[SeatVecEnv] = []
        self._self_plays: dict[int, SelfPlay] = {}
        self._seeds = (training_seed(config.seed, stream) for stream in itertools.count())
        self._made_other_envs = self._made_jax = False
        count = 1 if config.rule_variations is None else config.num_envs
        task.make_venv(count, config.opponents).close()  # This checks the opponents.
        gamma = config.hyperparameters.get("gamma", 1.0) if config.shaping else 1.0
        self._gamma = checks.probability("hyperparameters.gamma, which shaping uses,", gamma)

    def make_venv(self, num_envs: int, learners: str) -> SeatVecEnv:
        config, seed = self.task.config, next(self._seeds)
        venv = self.task.make_venv(num_envs, config.opponents, seed, learners)
        venv.seed_offset = seed - config.seed  # SB3 seeds its env again, with the model's seed.
        self.task.shape_rewards(venv, self._gamma)
        self._venvs.append(venv)
        self.counter.venvs.append(venv)
        return venv

    def make_env(self) -> Any:
        if self.task.config.rule_variations is not None:
            raise InputError("a single env has no rule_variations: use make_venv or make_batch")
        self._made_other_envs = True
        self.counter.follow(env := self.task.make_env())
        engine = engine_of(env)
        set_start_states([engine] if engine else [], self.task.start_states)
        return env

    def make_batch(self, num_games: int, copy: bool, autoreset: bool) -> Batch:
        env = self.task.single_env
        if not (env.config and env.is_plain):
            raise InputError("make_batch is for our games without wrappers: use make_venv")
        env_config, variations = env.config, self.task.config.rule_variations
        if variations is not None:  # The batch may have another size than the config's `num_envs`.
            count = checks.integer("num_games", num_games, 1, MAX_GAMES)
            env_config = env_config.varied(variations, count)
        batch = Batch(replace(env_config, watcher=self.counter), num_games, copy, autoreset)
        batch.set_start_states(self.task.start_states)
        batch.reset(seed=next(self._seeds))
        self._made_other_envs = True
        return batch

    def make_jax(self, api: str | None) -> Any:
        env = self.task.single_env
        if not (env.config and env.is_plain) or self.task.config.rule_variations is not None:
            raise InputError("make_jax is for our games without wrappers or rule_variations")
        if self.task.start_states is not None:
            raise InputError("the JAX envs take no start_states: use make_venv or make_batch")
        made = jax_env_of(env.config, api)
        self._made_other_envs = self._made_jax = True
        note("its steps are the algorithm's own count, since steps under jit cannot be counted")
        return made

    def self_play(self, venv: SeatVecEnv, agent: object, steps: int) -> None:
        if self.task.self_play_mix() is None:
            return
        if not any(venv is own for own in self._venvs):
            raise InputError("self_play takes an env from make_venv, without VecEnv wrappers")
        if id(venv) in self._self_plays:
            self._self_plays[id(venv)].update(agent, steps)
        elif self_play := self.task.self_play():
            self._self_plays[id(venv)] = self_play
            self_play.start(venv, agent, steps, self.task.config.seed)

    @property
    def most_played_venv(self) -> SeatVecEnv | None:
        """The env from `make_venv` on which the function has taken the most steps."""
        return max(self._venvs, key=lambda venv: venv.steps_taken, default=None)

    def usage(self, steps: int) -> Usage:
        """Measure the training so far. Only the envs from `make_venv` keep these figures."""
        if (busiest := self.most_played_venv) is None:
            return Usage(None, None, None if self._made_other_envs or steps else 0)
        games = sum(venv.games_played for venv in self._venvs)
        counted_all = not self._made_other_envs and (games or not steps)
        seconds = sum(venv.env_seconds for venv in self._venvs)
        return Usage(seconds, busiest.illegal_rate(), games if counted_all else None)

    @property
    def played_every_seat(self) -> bool:
        """Whether the function has trained on an env that has no opponents and no shaping."""
        return self._made_jax or self.counter.has_counted_seats

    @property
    def chose_own_opponents(self) -> bool:
        """Whether the function has trained against other opponents than the task's."""
        task, mix = self.task, self.task.self_play_mix()
        is_pure_self_play = mix is not None and sum(map(bool, mix.values())) == 1
        if self.played_every_seat and task.env.num_players > 1 and not is_pure_self_play:
            return True
        return any(
            venv.steps_taken and task.has_other_opponents(venv) for venv in self.counter.venvs
        )
