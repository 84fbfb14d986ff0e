"""From a config to an SB3 model."""

import inspect
from numbers import Real
from typing import Any

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from dicegym.agents.neural.network import ARCHITECTURES
from dicegym.common import checks
from dicegym.common.errors import invalid_value
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.train.sb3.export import ACTIVATIONS
from dicegym.train.sb3.masked_a2c import MaskableA2C
from dicegym.train.sb3.masked_dqn import MaskableDQN
from dicegym.train.sb3.policies import MaskedMlpPolicy, NetworkPolicy

from .config import Config
from .task import Task

_ROLLOUTS = {"learning_rate": 2e-3, "n_steps": 32, "gae_lambda": 0.8}
_PPO = {**_ROLLOUTS, "batch_size": 1024, "n_epochs": 2}
ALGORITHMS: dict[str, tuple[Any, dict[str, Any]]] = {
    "maskable-ppo": (MaskablePPO, _PPO),
    "maskable-a2c": (
        MaskableA2C,
        {**_ROLLOUTS, "learning_rate": 5e-3, "n_steps": 4, "normalize_advantage": True},
    ),
    "maskable-dqn": (
        MaskableDQN,
        {
            "learning_rate": 1e-3,
            "buffer_size": 200_000,
            "learning_starts": 10_000,
            "batch_size": 512,
            "train_freq": 1,
            "gradient_steps": 2,
            "target_update_interval": 10_000,
            "exploration_fraction": 0.3,
        },
    ),
    "ppo": (PPO, _PPO),
}
_COUNTS = {
    **dict.fromkeys(("n_steps", "batch_size"), 2),
    **dict.fromkeys(("n_epochs", "buffer_size", "train_freq", "gradient_steps"), 1),
    "target_update_interval": 1,
    "learning_starts": 0,
}
_FRACTIONS = (
    *("gamma", "gae_lambda", "tau"),
    *("exploration_fraction", "exploration_initial_eps", "exploration_final_eps"),
)
_AMOUNTS = (
    *("learning_rate", "clip_range", "clip_range_vf", "ent_coef", "vf_coef"),
    *("max_grad_norm", "target_kl"),
)
_FLAGS = ("normalize_advantage",)
_LAST_LEARNING_RATE = 0.01  # Of the first. At 0, a run's last update would be wasted.


class ScaledRewards(VecEnvWrapper):
    """Keeps the critic's targets near 1. Episode statistics stay in the game's own units."""

    def __init__(self, venv: VecEnv, scale: float) -> None:
        super().__init__(venv)
        self._scale = scale

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards * self._scale, dones, infos


def find_algorithm(config: Config) -> Any:
    """An SB3 class, or a user's function."""
    if not IMPORT_PATH.fullmatch(config.algorithm):
        name = "algorithm (unless it is an import path)"
        config.algorithm = checks.choice(name, config.algorithm, ALGORITHMS)
        return ALGORITHMS[config.algorithm][0]
    algorithm = import_object(config.algorithm)
    if not callable(algorithm):
        raise invalid_value(config.algorithm, algorithm, "an SB3 class or a function")
    return algorithm


def is_sb3(algorithm: Any) -> bool:
    return isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm)


def build_model(task: Task, kind: Any, venv: VecEnv) -> Any:
    """Also fills in the config's hyperparameters, so that the run folder has them all."""
    config = task.config
    if config.algorithm in ALGORITHMS:
        always_ends = task.game is not None and "max_cycles" not in task.game.rules
        defaults = {**ALGORITHMS[config.algorithm][1], "gamma": 1.0 if always_ends else 0.99}
        config.hyperparameters = defaults | _checked(config.hyperparameters, kind)
    kwargs = dict(config.hyperparameters)
    if config.learning_rate_schedule == "linear" and "learning_rate" in kwargs:
        first = kwargs["learning_rate"]
        kwargs["learning_rate"] = LinearSchedule(first, first * _LAST_LEARNING_RATE, 1.0)
    if config.reward_scale not in (None, 1):
        venv = ScaledRewards(venv, config.reward_scale or 1)
    policy, shape = _policy(task, kind, venv)
    device = _device(config.device)
    try:
        return kind(policy, venv, policy_kwargs=shape, seed=config.seed, device=device, **kwargs)
    except (TypeError, AssertionError) as error:
        raise ValueError(f"{config.algorithm} refuses this config: {error}") from error


def _checked(given: dict[str, Any], kind: Any) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters
    known = [name for name in parameters if name in (*_COUNTS, *_FRACTIONS, *_AMOUNTS, *_FLAGS)]
    if kind is MaskableDQN:
        known.remove("n_steps")  # SB3's multi-step buffer keeps no masks.
    checks.known_keys("key in hyperparameters", given, known)
    for key, value in given.items():
        name = f"hyperparameters.{key}"
        if value is None and parameters[key].default is None:
            continue
        if key in _COUNTS:
            checks.integer(name, value, _COUNTS[key], 10**8)
        elif key in _FRACTIONS:
            checks.probability(name, value)
        elif key in _FLAGS:
            checks.flag(name, value)
        elif isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1e9:
            raise invalid_value(name, value, "a number, 0 or more")
    return given


def _policy(task: Task, algorithm: Any, venv: VecEnv) -> tuple[Any, dict[str, Any]]:
    network, game = task.config.network, task.game
    masked_actor = issubclass(algorithm, MaskablePPO)
    full = (
        masked_actor and game is not None and venv.observation_space.shape == (game.size("full"),)
    )
    fitting = [
        name for name, kind in ARCHITECTURES.items() if full and game and kind.game == game.name
    ]
    architecture: str = network.architecture
    if architecture == "auto":  # Wrappers may have changed what the observation means.
        architecture = fitting[0] if fitting and task.env_config else "mlp"
    elif architecture not in ("mlp", *fitting):
        raise ValueError(
            f"network.architecture {architecture} needs the full observation of "
            f"{ARCHITECTURES[architecture].game}, and maskable-ppo or maskable-a2c: use mlp"
        )
    widths = network.widths or list(ARCHITECTURES[architecture].default_widths)
    task.config.network = network.model_copy(
        update={"architecture": architecture, "widths": widths}
    )
    shape: dict[str, Any] = {"activation_fn": ACTIVATIONS[network.activation]}
    if task.config.algorithm in ALGORITHMS:
        shape["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}
    if game is None or architecture == "mlp":
        ours = masked_actor and task.config.algorithm in ALGORITHMS
        return MaskedMlpPolicy if ours else "MlpPolicy", {**shape, "net_arch": widths}
    own = {"architecture": architecture, "widths": widths, "layout": game.layout("full")}
    return NetworkPolicy, shape | own


def _device(name: str) -> str:
    """SB3 would fall back to the CPU without a word."""
    try:
        if name != "auto":
            torch.zeros(1, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"device {name!r} cannot be used ({reason}): try cpu or auto") from None
    return name
