"""A training run, from its config to its folder."""

import contextlib
import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from threadpoolctl import threadpool_limits
from torch.distributions import Distribution

from dicegym.agents.neural.network import Network
from dicegym.common.imports import require
from dicegym.common.progress import Advance, progress_bar
from dicegym.train.sb3.export import export
from dicegym.train.sb3.self_play import SelfPlay

from .algorithms import build_model, find_algorithm, is_sb3
from .config import Config, load
from .custom_trainer import CustomTrainer
from .reporter import Reporter, Watch
from .run_folder import RunFolder, default_path
from .task import Task, training_seed

_EPISODES_A_LOG = 1000


def run(
    config: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Train an agent, and return what `run.json` holds, with the folder under `"out"`.

    Args:
        config: A preset's name, a YAML file, or a mapping with the same keys.
        out: The run's folder, which must be new or empty. The default is a new one in `runs/`.
        resume: Carry on from the last checkpoint in `out`.
        progress: Show a progress bar on stderr.

    Ctrl-C saves a checkpoint before it raises `KeyboardInterrupt`.
    """
    settings = load(config)
    return carry_out(settings, out or default_path(config, settings, resume), resume, progress)


def carry_out(
    config: Config,
    out: str | os.PathLike[str],
    resume: bool = False,
    progress: bool = False,
    watch: Watch | None = None,
) -> dict[str, Any]:
    require("train", "tensorboard")
    with _torch_settings(config), _full_disk_said_once():
        training, folder = _prepare(Task(config), watch), RunFolder(out)
        with folder.claimed(training.config, resume):
            if not folder.is_finished():
                with progress_bar(folder.path.name, config.steps, progress) as advance:
                    training.carry_out(folder, advance)
    return {**folder.summary(), "out": str(folder.path)}


def check_config(config: Config) -> Config:
    """Refuse what a run would refuse, and fill in the defaults as it would."""
    return _prepare(Task(config), None).config


def _prepare(task: Task, watch: Watch | None) -> "SB3Trainer | CustomTrainer":
    algorithm = find_algorithm(task.config)
    kind = SB3Trainer if is_sb3(algorithm) else CustomTrainer
    return kind(task, algorithm, Reporter(task, watch))


@contextlib.contextmanager
def _torch_settings(config: Config) -> Iterator[None]:
    """For the length of a run. Networks this small lose much time to argument checks."""

    def apply(threads: int, precision: str, validate: bool) -> None:
        torch.set_num_threads(threads)
        torch.set_float32_matmul_precision(precision)
        Distribution.set_default_validate_args(validate)

    before = (
        torch.get_num_threads(),
        torch.get_float32_matmul_precision(),
        Distribution._validate_args,
    )
    apply(config.threads, config.matmul_precision, False)
    try:
        with threadpool_limits(1, "blas"):  # NumPy's threads would fight torch's.
            yield
    finally:
        apply(*before)


@contextlib.contextmanager
def _full_disk_said_once() -> Iterator[None]:
    """TensorBoard's thread prints a traceback, and then hands its error to this thread too."""
    before = threading.excepthook

    def unless_full(failure: threading.ExceptHookArgs) -> None:
        tensorboards = type(failure.thread).__module__.startswith("tensorboard.")
        if not tensorboards or getattr(failure.exc_value, "errno", None) != errno.ENOSPC:
            before(failure)

    threading.excepthook = unless_full
    yield
    threading.excepthook = before  # Not after an error: that thread may not have ended yet.


class SB3Trainer(BaseCallback):
    """Builds everything first, so that a wrong config is refused before a file is written."""

    def __init__(self, task: Task, algorithm: Any, reporter: Reporter) -> None:
        super().__init__()
        self.config = config = task.config
        self._task = task
        self._venv = task.make_venv(config.num_envs, config.opponents)
        self.model = build_model(task, algorithm, self._venv)
        self._reporter = reporter
        mix = task.self_play_mix()
        self._self_play = mix and SelfPlay(**config.self_play.model_dump(), opponents=mix)
        self._interrupted = False

    def carry_out(self, folder: RunFolder, advance: Advance) -> None:
        self._folder, model = folder, self.model
        self._reporter.start(folder, advance, self._restore())
        self._venv.seed(training_seed(self.config.seed, self._reporter.state["resumes"]))
        model.set_logger(configure(str(folder.path / "tensorboard"), ["tensorboard"]))
        try:
            with self._catching_ctrl_c():
                model.learn(
                    self.config.steps - model.num_timesteps,
                    [self._self_play, self] if self._self_play else [self],
                    log_interval=1 if isinstance(model, OnPolicyAlgorithm) else _EPISODES_A_LOG,
                    reset_num_timesteps=False,
                )
                self._save("interrupted" if self._interrupted else "finished")
        finally:
            model.logger.close()
            self._venv.close()
        if self._interrupted:
            print(f"Saved in {folder.path}: --resume carries on from there.", file=sys.stderr)
            raise KeyboardInterrupt

    def _restore(self) -> dict[str, Any] | None:
        saved = self._folder.load_checkpoint(self.model)
        if saved is None:
            return None
        state, pool = saved
        self.model.num_timesteps = state["steps"]
        self._venv.env_seconds = state["env_seconds"]
        self.model.set_random_seed((self.config.seed + state["steps"]) % 2**32)
        if self._self_play:
            self._self_play.pool = pool
        return state

    @contextlib.contextmanager
    def _catching_ctrl_c(self) -> Iterator[None]:
        """The first one ends the run at its next step, with a checkpoint; a second, at once."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def note(*_: Any) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, before)

        before = signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def _on_step(self) -> bool:
        return not self._interrupted

    def _on_rollout_start(self) -> None:
        if self._reporter.is_due(self.model.num_timesteps):
            self._save("running")
        self._reporter.show(self.model.num_timesteps)

    def _save(self, status: str) -> None:
        """Evaluate, then write the checkpoint, the agent and the figures."""
        model, steps, reporter = self.model, self.model.num_timesteps, self._reporter
        trained = {"steps": steps, "config": self.config.model_dump(mode="json")}
        agent = export(model, **self._task.agent_facts(), training=trained) or model
        figures = reporter.evaluate(agent, steps, self._venv.env_seconds, self._venv.illegal_rate())
        for name, value in figures.items():
            model.logger.record(f"eval/{name}", value)
        model.logger.dump(steps)
        pool = self._self_play.pool if self._self_play else []
        storable = [past_self for past_self in pool if isinstance(past_self, Network)]
        self._folder.save_checkpoint(model, reporter.state, storable)
        reporter.write(agent, status)
