"""From a config to an SB3 model."""

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.imports import IMPORT_PATH, import_object
from dicegym.common.schema import Amount, Count, Flag, Fraction, Integer, Section, validate
from dicegym.envs.core.game import Game
from dicegym.train.sb3.export import ACTIVATIONS
from dicegym.train.sb3.masked_a2c import MaskableA2C
from dicegym.train.sb3.masked_dqn import MaskableDQN
from dicegym.train.sb3.policies import MaskedMlpPolicy, NetworkPolicy
from .config import Config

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
_LAST_LEARNING_RATE = 0.01  # Of the first. At 0, a run's last update would be wasted.


_Steps = Annotated[Count, Field(le=10**8)]


class Hyperparameters(Section):
    """What the built-in algorithms take. Only the keys that are given are passed on."""

    learning_rate: Amount = 0
    n_steps: Annotated[_Steps, Field(ge=2)] = 0
    batch_size: Annotated[_Steps, Field(ge=2)] = 0
    n_epochs: _Steps = 0
    gamma: Fraction = 0
    gae_lambda: Fraction = 0
    clip_range: Amount = 0
    clip_range_vf: Amount | None = None
    normalize_advantage: Flag = False
    ent_coef: Amount = 0
    vf_coef: Amount = 0
    max_grad_norm: Amount = 0
    target_kl: Amount | None = None
    buffer_size: _Steps = 0
    learning_starts: Annotated[Integer, Field(ge=0, le=10**8)] = 0
    train_freq: _Steps = 0
    gradient_steps: _Steps = 0
    target_update_interval: _Steps = 0
    tau: Fraction = 0
    exploration_fraction: Fraction = 0
    exploration_initial_eps: Fraction = 0
    exploration_final_eps: Fraction = 0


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


def find_algorithm(name: str) -> Any:
    """An SB3 class, or a user's function."""
    if not IMPORT_PATH.fullmatch(name):
        return ALGORITHMS[
            checks.choice("algorithm (unless it is an import path)", name, ALGORITHMS)
        ][0]
    if not callable(algorithm := import_object(name)):
        raise invalid_value(name, algorithm, "an SB3 class or a function")
    return algorithm


def is_sb3(algorithm: Any) -> bool:
    return isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm)


def check_hyperparameters(algorithm: str, given: dict[str, Any]) -> dict[str, Any]:
    """Those of a built-in algorithm, with its defaults."""
    kind, defaults = ALGORITHMS[algorithm]
    known = [
        key for key in inspect.signature(kind).parameters if key in Hyperparameters.model_fields
    ]
    if kind is MaskableDQN:
        known.remove("n_steps")  # SB3's multi-step buffer keeps no masks.
    checks.known_keys("key in hyperparameters", given, known)
    return defaults | validate(Hyperparameters, given, "hyperparameters").model_dump(
        exclude_unset=True
    )


def build_model(config: Config, game: Game | None, venv: VecEnv) -> Any:
    """The SB3 model of a complete config."""
    kind, network = find_algorithm(config.algorithm), config.network
    kwargs = copy.deepcopy(config.hyperparameters)
    if config.learning_rate_schedule == "linear" and "learning_rate" in kwargs:
        first = kwargs["learning_rate"]
        kwargs["learning_rate"] = LinearSchedule(first, first * _LAST_LEARNING_RATE, 1.0)
    if config.reward_scale not in (None, 1):
        venv = ScaledRewards(venv, config.reward_scale or 1)
    policy: Any = "MlpPolicy"
    shape: dict[str, Any] = {"activation_fn": ACTIVATIONS[network.activation]}
    if config.algorithm in ALGORITHMS:
        policy = MaskedMlpPolicy if issubclass(kind, MaskablePPO) else policy
        shape["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}
    if game is None or network.architecture == "mlp":
        shape["net_arch"] = network.widths
    else:
        policy = NetworkPolicy
        shape |= network.model_dump(exclude={"activation"}) | {"layout": game.layout("full")}
    device = _device(config.device)
    try:
        model = kind(policy, venv, policy_kwargs=shape, seed=config.seed, device=device, **kwargs)
    except (TypeError, AssertionError) as error:
        raise InputError(f"{config.algorithm} refuses this config: {error}") from error
    if type(getattr(model, "rollout_buffer", None)) is MaskableRolloutBuffer:
        model.rollout_buffer.get = partial(_without_a_single, model.rollout_buffer.get)
    return model


def _without_a_single(get: Callable[..., Any], batch_size: int | None = None) -> Iterator[Any]:
    """A last minibatch of one joins the one before it: its normalized advantage would be NaN."""
    batches = get(batch_size)
    before = next(batches)
    for batch in batches:
        if len(batch[0]) > 1:
            yield before
            before = batch
        else:
            before = type(batch)(*map(torch.cat, zip(before, batch, strict=True)))
    yield before


def _device(name: str) -> str:
    """SB3 would fall back to the CPU without a word."""
    try:
        if name != "auto":
            torch.zeros(1, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {name!r} cannot be used ({reason}): try cpu or auto") from None
    return name
