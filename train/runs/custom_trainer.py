"""Runs of an algorithm that is a user's own function, with or without SB3."""

import contextlib
import copy
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import configure

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.notices import note, warn
from dicegym.common.progress import Advance
from dicegym.common.text import interpret, normalize
from dicegym.envs.adapters.batch import Batch
from dicegym.envs.core.engine import MAX_GAMES
from dicegym.envs.functional.make import jax_env_of
from dicegym.train.sb3.self_play import SelfPlay
from dicegym.train.sb3.vec_env import SeatVecEnv
from dicegym.train.step_counter import StepCounter
from .algorithms import find_algorithm
from .reporter import Reporter
from .run_folder import RunFolder
from .signals import exception_for, stop_requests
from .task import Task, training_seed

_STEPS_TOLERANCE = 0.05


@dataclass(frozen=True)
class CustomTask:
    """What the function is told of its task."""

    game: str
    rules: dict[str, Any]
    """With `rule_variations` among them, if the config has any."""
    opponents: Any
    hyperparameters: dict[str, Any]
    dice_seed: int
    """Seed envs with this, and they never meet the evaluation's dice."""
    make_env: Callable[[], Any]
    """Makes the PettingZoo env, with the config's wrappers."""
    make_venv: Callable[[int], SeatVecEnv]
    """Makes that many as a `to_sb3` env with the opponents seated, each time on new dice."""
    make_batch: Callable[..., Batch]
    """Takes `num_games`, `copy` and `autoreset`. The batch is seeded, each time with new dice."""
    make_jax: Callable[..., Any]
    """Makes the JAX env, and takes `api`. Its steps are the algorithm's own count."""
    self_play: Callable[[SeatVecEnv, Any, int], None]
    """Takes the env, the agent and the steps so far, and does what the `SelfPlay` callback does."""
    out: Path
    """The run's folder."""
    num_envs: int
    reward_scale: float
    """For the function to apply: its envs stay unscaled."""
    evaluations: int
    """The config's `evaluation.times`: how often to call `report`, after step 0."""
    steps_taken: Callable[[], int]
    """Counts the learner's decisions so far, on all the envs that the task has made."""


class CustomTrainer:
    """Calls `algorithm(task, seed, steps, report)`, which calls `report(agent, steps_so_far)`."""

    def __init__(self, task: Task, reporter: Reporter) -> None:
        self.config = task.config
        self._task, self._algorithm = task, find_algorithm(task.config.algorithm)
        self._reporter = reporter
        self._venvs: list[SeatVecEnv] = []
        self._counter = StepCounter(task.env.num_players, bool(task.self_play_mix()))
        self._seeds = (training_seed(task.config.seed, number) for number in itertools.count())
        self._self_plays: dict[int, SelfPlay] = {}
        self._latest: list[Any] = []
        self._has_other_envs = False
        count = 1 if task.config.rule_variations is None else task.config.num_envs
        task.make_venv(count, task.config.opponents).close()  # Checks the opponents.
        gamma = task.config.hyperparameters.get("gamma", 1.0) if task.config.shaping else 1.0
        self._gamma = checks.probability("hyperparameters.gamma, which shaping uses,", gamma)

    def train(self, folder: RunFolder, advance: Advance) -> None:
        config, reporter = self.config, self._reporter
        if folder.record().status:
            warn(f"{config.algorithm} has no checkpoints, so the resumed run started again")
        self._folder = folder
        reporter.start(folder, advance, None)
        rules = config.rules | config.model_dump(include={"rule_variations"}, exclude_none=True)
        told = copy.deepcopy((config.game, rules, config.opponents, config.hyperparameters))
        task = CustomTask(
            *told,
            dice_seed=training_seed(config.seed),
            make_env=self._make_env,
            make_venv=self._make_venv,
            make_batch=self._make_batch,
            make_jax=self._make_jax,
            self_play=self._self_play,
            out=folder.path,
            num_envs=config.num_envs,
            reward_scale=config.reward_scale,
            evaluations=config.evaluation.times,
            steps_taken=lambda: self._counter.steps,
        )
        self._log = configure(str(folder.path / "tensorboard"), ["tensorboard"])
        with contextlib.closing(self._log), stop_requests(_stop_at_once):
            try:
                self._algorithm(task, config.seed, config.steps, self._report)
            except (KeyboardInterrupt, SystemExit):
                folder.set_status("interrupted", reporter.warnings())
                raise
        if not self._latest:
            raise InputError(f"{config.algorithm} returned without calling report(agent, steps)")
        if reporter.state.steps < config.steps:
            warn(f"its last report was at step {reporter.state.steps:,} of {config.steps:,}")
        folder.prune_history(reporter.state.metrics)
        reporter.write(self._latest[0], "finished")

    def _make_env(self) -> Any:
        if self.config.rule_variations is not None:
            raise InputError("a single env has no rule_variations: use make_venv or make_batch")
        self._note_other_env("make_env")
        self._counter.follow(env := self._task.make_env())
        return env

    def _note_other_env(self, maker: str) -> None:
        self._has_other_envs = True

    def _make_venv(self, num_envs: int) -> SeatVecEnv:
        venv = self._task.make_venv(num_envs, self.config.opponents, dice := next(self._seeds))
        venv.seed_offset = dice - self.config.seed  # SB3 seeds its env with the model's seed.
        self._task.shape_rewards(venv, self._gamma)
        self._venvs.append(venv)
        self._counter.venvs.append(venv)
        return venv

    def _make_batch(self, num_games: int, *, copy: bool = True, autoreset: bool = True) -> Batch:
        env = self._task.single_env
        if not (env.config and env.is_plain):
            raise InputError("make_batch is for our games without wrappers: use make_venv")
        env_config, variations = env.config, self.config.rule_variations
        if variations is not None:  # The batch need not have `num_envs` games.
            count = checks.integer("num_games", num_games, 1, MAX_GAMES)
            env_config = env_config.varied(variations, count)
        batch = Batch(replace(env_config, watcher=self._counter), num_games, copy, autoreset)
        batch.reset(seed=next(self._seeds))
        self._note_other_env("make_batch")
        return batch

    def _make_jax(self, api: str | None = None) -> Any:
        env = self._task.single_env
        if not (env.config and env.is_plain) or self.config.rule_variations is not None:
            raise InputError("make_jax is for our games without wrappers or rule_variations")
        made = jax_env_of(env.config, api)
        self._note_other_env("make_jax")
        note("its steps are the algorithm's own count, since none under JAX's jit can be counted")
        return made

    def _self_play(self, venv: SeatVecEnv, agent: Any, steps: int) -> None:
        """Without "self" among the opponents it does nothing, so one function serves all tasks."""
        if self._task.self_play_mix() is None:
            return
        if not any(venv is own for own in self._venvs):
            raise InputError("self_play takes an env from make_venv, without VecEnv wrappers")
        if id(venv) in self._self_plays:
            self._self_plays[id(venv)].update(agent, steps)
        elif self_play := self._task.self_play():
            self._self_plays[id(venv)] = self_play
            self_play.start(venv, agent, steps, self.config.seed)

    def _check_count(self, reported: int) -> None:
        taken = self._counter.steps
        if taken > reported * (1 + _STEPS_TOLERANCE) + self._counter.steps_at_once:
            problem = (
                f"{self.config.algorithm} reported {reported:,} steps, but has taken {taken:,} on "
                "its task's envs. A step is one decision: task.steps_taken() counts them"
            )
            self._folder.set_status("failed", [*self._reporter.warnings(), problem])
            raise InputError(problem)

    def _report(self, agent: Any, steps: int, **metrics: Any) -> dict[str, Any]:
        reporter, venvs = self._reporter, self._venvs
        steps = checks.integer("steps", normalize(interpret(steps)), reporter.state.steps)
        self._check_count(steps)
        seconds = sum(venv.env_seconds for venv in venvs) if venvs else None
        busiest = max(venvs, key=lambda venv: venv.steps_taken, default=None)
        illegal_rate = busiest.illegal_rate() if busiest else None
        games = sum(venv.games_played for venv in venvs)
        counted = None if self._has_other_envs or (steps and not games) else games
        figures = reporter.evaluate(agent, steps, seconds, illegal_rate, counted, metrics)
        for name, value in figures.items():
            self._log.record(name if name in metrics else f"eval/{name}", value)
        self._log.dump(reporter.state.steps)
        trained = {"steps": reporter.state.steps, "config": self.config.model_dump(mode="json")}
        played = busiest if busiest and busiest.steps_taken else None
        facts = self._task.agent_facts(played)
        reporter.keep(agent, facts | {"training": trained})
        reporter.write(agent, "running")
        self._latest[:] = [agent]
        return reporter.last_result.as_json()


def _stop_at_once(number: int) -> None:
    """A function has no checkpoint to save first."""
    raise exception_for(number)
