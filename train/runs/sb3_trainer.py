"""Runs of an SB3 algorithm, with evaluations, checkpoints and resuming."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from dicegym.agents.neural.network import Network
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.notices import note, warn
from dicegym.common.progress import Advance
from dicegym.train.agent_files import as_network
from dicegym.train.sb3.critic_warmup import CriticWarmup
from .algorithms import build_callbacks, build_model, find_algorithm, learns_all_seats
from .checkpoints import RunState
from .init_from import start_from
from .reporter import Reporter
from .run_folder import RunFolder
from .signals import stop_requests
from .task import Task, training_seed

Callbacks = BaseCallback | Sequence[BaseCallback] | None
_EPISODES_A_LOG = 1000
_CHECK_EVERY = 64  # Steps of an off-policy model between checks of its weights.


class SB3Trainer(BaseCallback):
    """Builds everything first, so that a wrong config is refused before a file is written."""

    def __init__(
        self, task: Task, reporter: Reporter, callback: Callbacks, continues: bool
    ) -> None:
        super().__init__()
        self.config = config = task.config
        self._task = task
        learners = "all" if learns_all_seats(find_algorithm(config.algorithm)) else "one"
        self._venv = task.make_venv(config.num_envs, config.opponents, learners=learners)
        self.model = build_model(config, task.env.game, self._venv)
        task.shape_rewards(self._venv, self.model.gamma)
        if config.init_from and not continues:
            with located("init_from"):
                start_from(self.model, config.init_from, task.env, task.probe)
        given = [] if callback is None else callback if checks.is_list(callback) else [callback]
        for each in given:
            if not isinstance(each, BaseCallback):
                raise invalid_value("callback", each, "an SB3 callback, or a list of them")
            note(f"it ran with the callback {type(each).__name__}, which its config does not have")
        self._callbacks = [*build_callbacks(config), *given]
        self._reporter = reporter
        self._self_play = task.self_play()
        is_warmed = config.critic_warmup and isinstance(self.model, OnPolicyAlgorithm)
        self._warmup = CriticWarmup(config.critic_warmup) if is_warmed else None
        self._signals: list[int] = []
        self._updates_from = 0
        self._paused_gradient_steps: int | None = None
        self._earlier_games: int | None = 0

    def train(self, folder: RunFolder, advance: Advance) -> None:
        self._folder, model = folder, self.model
        self._reporter.start(folder, advance, self._restore())
        self._venv.seed(training_seed(self.config.seed, self._reporter.state.resumes))
        model.set_logger(configure(str(folder.path / "tensorboard"), ["tensorboard"]))
        try:
            with stop_requests() as self._signals:
                model.learn(
                    self.config.steps - model.num_timesteps,
                    [*filter(None, [self._warmup, self._self_play]), self, *self._callbacks],
                    log_interval=1 if isinstance(model, OnPolicyAlgorithm) else _EPISODES_A_LOG,
                    reset_num_timesteps=False,
                )
                agent = self._save("interrupted" if self._signals else "running", watch=False)
                if self._signals:
                    log = logging.getLogger(__name__)
                    log.warning("Saved in %s: --resume continues.", folder.path)
            if model.num_timesteps < self.config.steps:
                warn(f"a callback ended the run at step {model.num_timesteps:,}")
            # Grading takes long, so a signal may stop it at once.
            self._reporter.write(agent, "finished")
        finally:
            model.logger.close()
            self._venv.close()

    def _restore(self) -> RunState | None:
        saved = self._folder.checkpoints.load(self.model)
        if saved is None:
            return None
        state, pool = saved
        self.model.num_timesteps = state.steps
        self._folder.prune_history(state.metrics)
        self._venv.env_seconds = state.env_seconds or 0.0
        self._earlier_games = state.games_played
        self.model.set_random_seed((self.config.seed + state.steps) % 2**32)
        if self._self_play:
            self._self_play.pool = pool
        lost = "its games in play and its random state"
        if isinstance(self.model, OffPolicyAlgorithm):
            self._updates_from = state.steps + self.model.learning_starts
            lost = f"its replay buffer (refilled before it learns again), {lost}"
        for name, statistics in self._running_statistics().items():
            if stored := state.normalization.get(name):
                statistics.mean, statistics.var = np.array(stored["mean"]), np.array(stored["var"])
                statistics.count = stored["count"]
            else:
                lost = f"its VecNormalize's {name}, {lost}"
        warn(f"resumed at step {state.steps:,} without {lost}, so it is not the unbroken run")
        return state

    def _running_statistics(self) -> dict[str, Any]:
        """Find the statistics of the model's `VecNormalize`, if it has one."""
        normalizer = self.model.get_vec_normalize_env()
        names = ("obs_rms", "ret_rms")
        return {name: getattr(normalizer, name) for name in names if hasattr(normalizer, name)}

    def _on_step(self) -> bool:
        return not self._signals

    def _check_weights(self) -> None:
        if not all(weights.isfinite().all() for weights in self.model.policy.parameters()):
            problem = f"the weights are not finite at step {self.model.num_timesteps:,}"
            self._folder.set_status("failed", [*self._reporter.warnings(), problem])
            kept = f"{self._folder.path} keeps the agent of step {self._reporter.state.steps:,}"
            raise InputError(
                f"training diverged: {problem}. {kept}. Try a lower learning_rate or reward_scale"
            )

    def _on_rollout_end(self) -> None:
        # After a resume, an off-policy model refills its buffer by its policy, with no updates.
        # A later `learning_starts` would make it play at random instead.
        model = self.model
        if isinstance(model, OffPolicyAlgorithm) and model.num_timesteps <= self._updates_from:
            self._paused_gradient_steps, model.gradient_steps = model.gradient_steps, 0

    def _resume_updates(self) -> None:
        if self._paused_gradient_steps is not None and isinstance(self.model, OffPolicyAlgorithm):
            self.model.gradient_steps, self._paused_gradient_steps = (
                self._paused_gradient_steps,
                None,
            )

    def _on_rollout_start(self) -> None:
        self._resume_updates()
        if isinstance(self.model, OnPolicyAlgorithm) or self.n_calls % _CHECK_EVERY == 0:
            self._check_weights()
        if self._reporter.is_due(self.model.num_timesteps):
            self._save("running")
        self._reporter.show(self.model.num_timesteps)

    def _save(self, status: str, watch: bool = True) -> Any:
        """Evaluate, then write the checkpoint, the agent and the figures."""
        self._check_weights()
        self._resume_updates()
        model, steps, reporter = self.model, self.model.num_timesteps, self._reporter
        trained = {"steps": steps, "config": self.config.model_dump(mode="json")}
        facts = self._task.agent_facts(self._venv) | {"training": trained}
        agent = as_network(model, facts) or model
        venv, earlier = self._venv, self._earlier_games
        games = None if earlier is None else earlier + venv.games_played
        figures = reporter.evaluate(
            agent, steps, venv.env_seconds, venv.illegal_rate(), games, hurry=bool(self._signals)
        )
        for name, value in figures.items():
            model.logger.record(f"eval/{name}", value)
        model.logger.dump(steps)
        pool = self._self_play.pool if self._self_play else []
        storable = [past_self for past_self in pool if isinstance(past_self, Network)]
        if len(storable) < len(pool):
            warn("a checkpoint cannot hold these past selves, so a resumed run starts a new pool")
        reporter.warnings()  # This puts them into its state.
        reporter.state.normalization = {
            name: {key: np.asarray(value).tolist() for key, value in vars(statistics).items()}
            for name, statistics in self._running_statistics().items()
        }
        self._folder.checkpoints.save(model, reporter.state, storable)
        reporter.keep(agent, facts)
        reporter.write(agent, status, watch)
        return agent
