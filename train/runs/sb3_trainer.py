"""Runs of an SB3 algorithm, with evaluations, checkpoints and resuming."""

import contextlib
import logging
import signal
import threading
from collections.abc import Iterator
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from dicegym.agents.neural.network import Network
from dicegym.common.progress import Advance
from dicegym.train.sb3.export import export
from dicegym.train.sb3.self_play import SelfPlay
from .algorithms import build_model
from .reporter import Reporter
from .run_folder import RunFolder
from .task import Task, training_seed

_EPISODES_A_LOG = 1000


class SB3Trainer(BaseCallback):
    """Builds everything first, so that a wrong config is refused before a file is written."""

    def __init__(self, task: Task, reporter: Reporter) -> None:
        super().__init__()
        self.config = config = task.config
        self._task = task
        self._venv = task.make_venv(config.num_envs, config.opponents)
        self.model = build_model(config, task.game, self._venv)
        self._reporter = reporter
        mix = task.self_play_mix()
        self._self_play = mix and SelfPlay(**config.self_play.model_dump(), opponents=mix)
        self._interrupted = False

    def train(self, folder: RunFolder, advance: Advance) -> None:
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
            logging.getLogger(__name__).warning(
                "Saved in %s: --resume continues from there.", folder.path
            )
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
