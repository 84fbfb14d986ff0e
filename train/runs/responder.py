"""Training a best response to a frozen agent."""

from stable_baselines3.common.callbacks import BaseCallback

from dicegym.agents.neural.network import Network
from dicegym.common.compiled.parallel import thread_count
from dicegym.common.progress import Advance, progress_bar
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.train.config.algorithms import build_model
from dicegym.train.config.config import Config
from dicegym.train.config.defaults import resolve
from dicegym.train.export.agent_files import as_network
from dicegym.train.sb3.critic_warmup import CriticWarmup
from dicegym.train.sb3.global_rngs import keeping_rngs
from dicegym.train.sb3.torch_threads import torch_threads
from .init_from import start_from
from .task import Task, training_seed

_HYPERPARAMETERS = {
    "n_steps": 16,
    "n_epochs": 1,
    "gamma": 1.0,
    # An agent's weaknesses are small beside the luck of the dice, so rely on the critic.
    "gae_lambda": 0.3,
    "vf_coef": 5.0,
    # With less entropy, the responder drops moves that pay off only if it plays well afterwards.
    "ent_coef": 0.2,
    "final_ent_share": 0.1,
}
_START = "ippo"
"""The built-in agent whose weights initialize the responder, if the rules and features fit."""
_FINE_TUNING = {"learning_rate": 1e-3, "ent_coef": 0.01}
_LATE_ENTROPY = 0.01
"""When training from scratch, the last third of the steps restarts the schedules with this entropy
weight. High entropy finds an agent's weakness, and low entropy then makes the most of it."""
_MOST_GAMES = 2048


class _Progress(BaseCallback):
    def __init__(self, advance: Advance) -> None:
        super().__init__()
        self._advance, self.steps = advance, 0

    def _on_step(self) -> bool:
        self._advance(self.steps + self.num_timesteps)
        return True

    def _on_training_end(self) -> None:
        self.steps += self.num_timesteps


def train_responder(
    env: EnvConfig, agent: BoundAgent, steps: int, seed: int, progress: bool
) -> Network:
    """Train an approximate best response to `agent`, with `ippo` learning in one seat.

    A best response does not need a mixed strategy, so the returned network plays greedily.
    """
    games = min(max(steps // 4000, 32), _MOST_GAMES)  # Fewer games give a short run more updates.
    # The built-in agent was trained for far more steps than a responder gets, so start from its
    # weights if possible. It was trained only on the default rules.
    is_warm = (
        env.features == "full" and not env.game.changed_rules() and _START in env.game.spec.agents
    )
    config = Config(
        game=env.game.spec.id,
        rules=env.game.rules | {"features": env.features},
        algorithm="ippo",
        hyperparameters=_HYPERPARAMETERS
        | (_FINE_TUNING if is_warm else {})
        | {"batch_size": 2 * games},
        init_from=_START if is_warm else None,
        num_envs=games,
        steps=steps,
        seed=seed,
    )
    task = Task(resolve(config))
    venv = task.make_venv(games, "random")
    venv.set_opponents([agent] * (env.game.num_players - 1))
    threads = min(thread_count(), 2)
    with (
        torch_threads(threads),
        keeping_rngs(),
        progress_bar("responder", steps, progress) as advance,
    ):
        model = build_model(task.config, task.env.game, venv)
        task.shape_rewards(venv, model.gamma)
        venv.seed(training_seed(seed))
        counter = _Progress(advance)
        if is_warm:
            start_from(model, _START, task.env, task.probe)
            model.learn(steps, [CriticWarmup(task.config.critic_warmup), counter])
        else:
            model.learn(steps - steps // 3, counter)
            model.ent_coef = _LATE_ENTROPY
            model.learn(steps // 3, counter)
    training = {"steps": counter.steps, "config": task.config.model_dump(mode="json")}
    network = as_network(model, task.agent_facts(venv) | {"greedy": True, "training": training})
    assert network
    return network
