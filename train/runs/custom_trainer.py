"""Runs of an algorithm that is a user's own function, with or without SB3."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.common.progress import Advance
from dicegym.train.sb3.vec_env import SeatVecEnv
from .algorithms import find_algorithm
from .reporter import Reporter
from .run_folder import RunFolder
from .signals import on_first_signal
from .task import Task, training_seed


@dataclass(frozen=True)
class CustomTask:
    """What the function is told of its task."""

    game: str
    rules: dict[str, Any]
    opponents: Any
    hyperparameters: dict[str, Any]
    dice_seed: int
    """Seed envs with this, and they never meet the evaluation's dice."""
    make_env: Callable[[], Any]
    """Makes the PettingZoo env, with the config's wrappers."""
    make_venv: Callable[[int], SeatVecEnv]
    """Makes that many as a `to_sb3` env with the opponents seated, each time on new dice."""


class CustomTrainer:
    """Calls `algorithm(task, seed, steps, report)`, which calls `report(agent, steps_so_far)`."""

    def __init__(self, task: Task, reporter: Reporter) -> None:
        self.config = task.config
        self._task, self._algorithm = task, find_algorithm(task.config.algorithm)
        self._reporter = reporter
        task.make_venv(1, task.config.opponents).close()  # Checks the opponents.

    def train(self, folder: RunFolder, advance: Advance) -> None:
        config, reporter = self.config, self._reporter
        if folder.summary():
            warn(f"{config.algorithm} has no checkpoints, so the resumed run started again")
        reporter.start(folder, advance, None)
        seed = training_seed(config.seed)
        venvs: list[SeatVecEnv] = []
        latest: list[Any] = []

        def make_venv(num_envs: int) -> SeatVecEnv:
            dice = training_seed(config.seed, len(venvs))
            venvs.append(self._task.make_venv(num_envs, config.opponents, dice))
            venvs[-1].self_play_required = True
            return venvs[-1]

        def report(agent: Any, steps: int) -> None:
            seconds = sum(venv.env_seconds for venv in venvs) if venvs else None
            reporter.evaluate(agent, steps, seconds, venvs[0].illegal_rate() if venvs else None)
            reporter.write(agent, "running")
            latest[:] = [agent]

        told = copy.deepcopy((config.game, config.rules, config.opponents, config.hyperparameters))
        task = CustomTask(*told, seed, self._task.make_env, make_venv)
        try:
            with on_first_signal(_raise):
                self._algorithm(task, config.seed, config.steps, report)
        except (KeyboardInterrupt, SystemExit):
            folder.set_status("interrupted", reporter.warnings())
            raise
        if not latest:
            raise InputError(f"{config.algorithm} returned without calling report(agent, steps)")
        if reporter.state["steps"] < config.steps:
            warn(f"its last report was at step {reporter.state['steps']:,} of {config.steps:,}")
        reporter.write(latest[0], "finished")


def _raise(ending: BaseException) -> None:
    raise ending
