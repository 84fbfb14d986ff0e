"""Runs of an SB3 algorithm, with evaluations, checkpoints and resuming."""

import copy
import logging
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, configure
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy

from dicegym.agents.neural.network import Network
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.notices import note, warn
from dicegym.common.outputs import back_up
from dicegym.common.progress import Advance
from dicegym.train.config.algorithms import (
    build_callbacks,
    build_model,
    find_algorithm,
    learns_all_seats,
)
from dicegym.train.export.agent_files import as_network
from dicegym.train.results.checkpoints import RunState, Usage
from dicegym.train.sb3.critic_warmup import CriticWarmup
from dicegym.train.sb3.ippo import IPPO
from dicegym.train.sb3.methods.method_state import unrestorable_attributes
from .init_from import start_from
from .reporter import Agents, Reporter, checked_metrics
from .run_folder import RunFolder
from .signals import stop_requests
from .task import Task, training_seed

Callbacks = BaseCallback | Sequence[BaseCallback] | None
_EPISODES_PER_LOG = 1000
_CHECK_EVERY = 64  # An off-policy model's weights are checked once in this many steps.
_METRICS_PREFIX = "metrics/"


class _LoggedMetrics(KVWriter):
    """An output of SB3's logger that collects the numbers logged as `metrics/NAME`."""

    def __init__(self) -> None:
        self._latest: dict[str, float] = {}

    def write(self, key_values: Mapping[str, object], key_excluded: object, step: int = 0) -> None:
        self._latest |= checked_metrics(
            {
                key.removeprefix(_METRICS_PREFIX): value
                for key, value in key_values.items()
                if key.startswith(_METRICS_PREFIX) and _is_one_number(value)
            }
        )

    def take(self) -> dict[str, float]:
        """Return the last value of each metric that was logged since the previous call."""
        latest, self._latest = self._latest, {}
        return latest

    def close(self) -> None:
        pass


def _is_one_number(value: object) -> bool:
    """Tell a number from text, a histogram or a picture, which only TensorBoard can show."""
    if isinstance(value, np.ndarray | torch.Tensor):
        return math.prod(value.shape) == 1
    return isinstance(value, Real | np.number)


class SB3Trainer(BaseCallback):
    """Trains an SB3 model. It is also the callback that evaluates the model and saves the run.

    The constructor builds everything, so that a wrong config is refused before a file is written.
    """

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
        if task.env.game:
            self.model.potential = task.potential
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
        self._logged = _LoggedMetrics()
        self._signals: list[int] = []
        self._rollout_start = self._updates_from = 0
        self._paused_gradient_steps: int | None = None
        self._earlier_games: int | None = 0

    def train(self, folder: RunFolder, advance: Advance) -> None:
        self._folder, model = folder, self.model
        self._reporter.start(folder, advance)
        if state := self._restore():
            self._reporter.resume(state)
        self._venv.seed(training_seed(self.config.seed, self._reporter.state.resumes))
        model.set_logger(configure(str(folder.path / "tensorboard"), ["tensorboard"]))
        model.logger.output_formats.append(self._logged)
        try:
            with stop_requests() as self._signals:
                model.learn(
                    self.config.steps - model.num_timesteps,
                    [*filter(None, [self._warmup, self._self_play]), self, *self._callbacks],
                    log_interval=1 if isinstance(model, OnPolicyAlgorithm) else _EPISODES_PER_LOG,
                    reset_num_timesteps=False,
                )
                agents = self._save("interrupted" if self._signals else "running", watch=False)
                if self._signals:
                    log = logging.getLogger(__name__)
                    log.warning("Saved in %s, from where the run can be resumed.", folder.path)
            if model.num_timesteps < self.config.steps:
                warn(f"a callback ended the run at step {model.num_timesteps:,}")
            # Grading can take minutes, so it is outside the block that delays stop signals.
            self._reporter.grade_last_agents(agents)
            self._reporter.write("finished")
        finally:
            model.logger.close()
            self._venv.close()

    def _restore(self) -> RunState | None:
        """Load the last checkpoint, if there is one, and return the run's state at that time."""
        checkpoints = self._folder.checkpoints
        if checkpoints.paths() and not [*self.model.policy.parameters()]:
            # The JAX algorithms of SBX pickle their weights, and resuming runs no pickled code.
            warn(f"a checkpoint cannot restore {self.config.algorithm}, so the run started again")
            back_up(self._folder.path, [checkpoints.folder.name])
            return RunState()
        saved = checkpoints.load(self.model)
        if saved is None:
            return None
        state, pool = saved
        self.model.num_timesteps = state.steps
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
        for name in unrestorable_attributes(self.model):
            lost = f"the state of its attribute {name}, {lost}"
        warn(f"resumed at step {state.steps:,} without {lost}, so it differs from an unbroken run")
        return state

    def _running_statistics(self) -> dict[str, Any]:
        """Find the statistics of the model's `VecNormalize`, if it has one."""
        normalizer = self.model.get_vec_normalize_env()
        names = ("obs_rms", "ret_rms")
        return {name: getattr(normalizer, name) for name in names if hasattr(normalizer, name)}

    def _on_step(self) -> bool:
        if self._signals and isinstance(self.model, OnPolicyAlgorithm):
            # The model never learns from an unfinished rollout, so those steps do not count.
            self.model.num_timesteps = self._rollout_start
        return not self._signals

    def _check_weights(self) -> None:
        if not all(weights.isfinite().all() for weights in self.model.policy.parameters()):
            problem = f"the weights are not finite at step {self.model.num_timesteps:,}"
            self._folder.set_status("failed", [*self._reporter.warnings(), problem])
            kept = f"{self._folder.path} keeps the agent of step {self._reporter.state.steps:,}"
            advice = "Try a lower learning_rate or reward_scale"
            if isinstance(self.model, IPPO) and type(self.model).extra_loss is not IPPO.extra_loss:
                advice += ", and check that extra_loss is always finite"
            raise InputError(f"training diverged: {problem}. {kept}. {advice}")

    def _on_rollout_end(self) -> None:
        # After a resume, an off-policy model refills its replay buffer by playing its policy, and
        # makes no updates meanwhile. Raising `learning_starts` would make it play at random.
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
        self._rollout_start = self.model.num_timesteps
        self._resume_updates()
        if isinstance(self.model, OnPolicyAlgorithm) or self.n_calls % _CHECK_EVERY == 0:
            self._check_weights()
        if self._reporter.is_due(self.model.num_timesteps):
            self._save("running")
        self._reporter.show_progress(self.model.num_timesteps)

    def _save(self, status: str, watch: bool = True) -> Agents:
        """Evaluate the agents, and then write the checkpoint, the agents and the results."""
        self._check_weights()
        self._resume_updates()
        model, steps, reporter = self.model, self.model.num_timesteps, self._reporter
        trained = {"steps": steps, "config": self.config.model_dump(mode="json")}
        facts = self._task.agent_facts(self._venv) | {"training": trained}
        extra_agents = model.extra_agents() if isinstance(model, IPPO) else {}
        agents = {
            name: self._as_played(agent, facts)
            for name, agent in reporter.with_extra_agents(model, extra_agents).items()
        }
        venv, earlier = self._venv, self._earlier_games
        games = None if earlier is None else earlier + venv.games_played
        reporter.state.own_opponents |= self._task.has_other_opponents(venv)
        usage = Usage(venv.env_seconds, venv.illegal_rate(), games)
        model.logger.dump(steps)  # This passes on what the last update logged.
        own_metrics = self._logged.take()
        figures = reporter.evaluate(agents, steps, usage, own_metrics, bool(self._signals))
        for name in figures.keys() - own_metrics.keys():
            model.logger.record(f"eval/{name}", figures[name])
        model.logger.dump(steps)
        self._save_checkpoint()
        reporter.save_agents(agents, facts)
        reporter.write(status, watch)
        return agents

    def _as_played(self, agent: object, facts: dict[str, Any]) -> object:
        """Convert a model or a policy to the `Network` that its agent file will hold.

        An agent that cannot be converted is returned as it is, except that a policy is put into a
        model.
        """
        if isinstance(agent, BasePolicy):
            # Put the policy into a shallow copy of the model, because the policy needs the model's
            # `VecNormalize`.
            policy, agent = agent, copy.copy(self.model)
            agent.policy = policy
        return as_network(agent, facts) or agent

    def _save_checkpoint(self) -> None:
        state, pool = self._reporter.state, self._self_play.pool if self._self_play else []
        storable = [snapshot for snapshot in pool if isinstance(snapshot, Network)]
        if len(storable) < len(pool):
            warn("a checkpoint cannot hold this opponent pool, so a resumed run starts a new pool")
        state.warnings = self._reporter.warnings()
        state.normalization = {
            name: {key: np.asarray(value).tolist() for key, value in vars(statistics).items()}
            for name, statistics in self._running_statistics().items()
        }
        self._folder.checkpoints.save(self.model, state, storable)
