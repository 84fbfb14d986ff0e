"""The built-in algorithms, and how a config becomes an SB3 model."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import as_objects, import_object, is_import_path
from dicegym.envs.core.game import Game
from dicegym.train.export.sb3_weights import ACTIVATIONS
from dicegym.train.sb3.ema_magnet import EMAMagnet
from dicegym.train.sb3.ippo import IPPO
from dicegym.train.sb3.masked_a2c import MaskableA2C
from dicegym.train.sb3.masked_dqn import MaskableDQN
from dicegym.train.sb3.mmd import MMD
from dicegym.train.sb3.policies import MaskedMlpPolicy, NetworkPolicy
from .config import Config, built_in_name
from .resolved import DEFAULT_PAST_SHARE, ResolvedConfig

_PPO: dict[str, object] = {
    "learning_rate": 3e-3,
    "n_steps": 16,
    "gae_lambda": 0.7,
    "batch_size": 1024,
    "n_epochs": 2,
    "ent_coef": 0.02,
}
_IPPO: dict[str, object] = {"n_steps": 16, "n_epochs": 2}
_A2C: dict[str, object] = {
    "learning_rate": 5e-3,
    "n_steps": 4,
    "gae_lambda": 0.8,
    "normalize_advantage": True,
    "ent_coef": 0.08,
}
_DQN: dict[str, object] = {
    "learning_rate": 2e-3,
    "buffer_size": 200_000,
    "learning_starts": 10_000,
    "batch_size": 512,
    "train_freq": 1,
    "gradient_steps": 2,
    "target_update_interval": 4000,
    "exploration_fraction": 0.3,
}


Algorithm = type[BaseAlgorithm] | Callable[..., object]
"""An SB3 class, or a user's function `algorithm(task, seed, steps, report)`."""


class BuiltIn(NamedTuple):
    """A built-in algorithm: a class, and the defaults that a config gives it and its subclasses.

    Changing a default changes what stored configs mean, and so needs a new config format.
    """

    name: str
    kind: type[BaseAlgorithm]
    defaults: dict[str, object]
    """The hyperparameters whose defaults differ from those in the class's signature."""
    fine_tuning: dict[str, object]
    """Further defaults for a run that starts from a trained agent."""
    learns_slowly: bool = False
    """Whether the algorithm defaults to self-play in games where shaping gives too little signal.

    In such a game, it would hardly ever beat the scripted opponent. See
    `GameSpec.shaping_suffices`.
    """
    past_share: float = DEFAULT_PAST_SHARE
    """The default of `self_play.past_share`."""


_DQN_FINE_TUNING: dict[str, object] = {"learning_rate": 3e-5, "exploration_initial_eps": 0.05}
_TABLE = [
    BuiltIn("ippo", IPPO, _IPPO, {"learning_rate": 3e-4}),
    BuiltIn("mmd", MMD, _IPPO, {"learning_rate": 3e-4}, past_share=0.0),
    BuiltIn("ema-magnet", EMAMagnet, _IPPO, {"learning_rate": 3e-4}, past_share=0.0),
    BuiltIn("maskable-ppo", MaskablePPO, _PPO, {"learning_rate": 1e-4}),
    BuiltIn("maskable-a2c", MaskableA2C, _A2C, {"learning_rate": 5e-5}, learns_slowly=True),
    BuiltIn("maskable-dqn", MaskableDQN, _DQN, _DQN_FINE_TUNING, learns_slowly=True),
    BuiltIn("ppo", PPO, _PPO, {"learning_rate": 1e-4}),
]
ALGORITHMS = {built_in.name: built_in for built_in in _TABLE}
_FINAL_RATE_SHARE = 0.01  # A learning rate of 0 would waste the last update.


class ScaledRewards(VecEnvWrapper):
    """Scales rewards to keep the critic's targets near 1. Episode statistics are not scaled."""

    def __init__(self, venv: VecEnv, scale: float) -> None:
        super().__init__(venv)
        self._scale = scale

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards * self._scale, dones, infos


def find_algorithm(name: str) -> Algorithm:
    """Return the SB3 class or the user's function that a config names."""
    if not is_import_path(name):
        return ALGORITHMS[built_in_name(name)].kind
    with located("algorithm"):
        if not callable(algorithm := import_object(name)):
            raise invalid_value(name, algorithm, "an SB3 class or a function")
    return cast(Algorithm, algorithm)


def is_sb3(algorithm: Algorithm) -> TypeGuard[type[BaseAlgorithm]]:
    return isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm)


def learns_all_seats(algorithm: Algorithm) -> bool:
    return isinstance(algorithm, type) and issubclass(algorithm, IPPO)


def built_in_of(config: Config) -> BuiltIn | None:
    """Return the built-in algorithm whose defaults a config gets, by the nearest base class."""
    algorithm = find_algorithm(config.algorithm)
    bases = algorithm.__mro__ if is_sb3(algorithm) and config.inherit_defaults else ()
    return next((each for base in bases for each in _TABLE if each.kind is base), None)


def build_model(config: ResolvedConfig, game: Game | None, venv: VecEnv) -> Any:
    """Build a config's SB3 model.

    If the user chose or changed the policy, it makes one trial prediction, so that errors show now.
    """
    kind: Any = find_algorithm(config.algorithm)  # Each class has a constructor of its own.
    kwargs = _imported("hyperparameters", config.hyperparameters)
    if isinstance(kwargs.get("train_freq"), list):
        kwargs["train_freq"] = tuple(kwargs["train_freq"])
    if config.learning_rate_schedule == "linear":
        first = kwargs["learning_rate"]
        kwargs["learning_rate"] = LinearSchedule(first, first * _FINAL_RATE_SHARE, 1.0)
    if config.reward_scale != 1:
        venv = ScaledRewards(venv, config.reward_scale)
    policy, shape = _policy(config, kind, game)
    device = _device(config.device)
    given = config.model_dump(include={"hyperparameters", "policy", "policy_kwargs"})
    keys = [key for key, value in given.items() if value]
    try:
        model = kind(policy, venv, policy_kwargs=shape, seed=config.seed, device=device, **kwargs)
        if config.policy or config.policy_kwargs:
            observations = np.zeros((2, *(venv.observation_space.shape or ())), np.float32)
            model.predict(observations, deterministic=True)
    except (TypeError, AssertionError, RuntimeError, ValueError) as error:
        raise InputError(f"{config.algorithm} refuses {' or '.join(keys)}: {error}") from error
    if type(getattr(model, "rollout_buffer", None)) is MaskableRolloutBuffer:
        model.rollout_buffer.get = partial(_without_a_batch_of_one, model.rollout_buffer.get)
    return model


def _imported(key: str, section: Mapping[str, object]) -> dict[str, Any]:
    """Replace the import paths in the config's section `key` by the objects that they name."""
    values = {}
    for name, value in section.items():
        with located(f"{key}.{name}"):
            values[name] = as_objects(value)
        if isinstance(values[name], str) and name.endswith(("_fn", "_class")):
            example = "torch.nn:ReLU" if name.endswith("_fn") else "torch.optim:AdamW"
            raise invalid_value(f"{key}.{name}", value, f"an import path, such as {example}")
    return values


def _policy(
    config: ResolvedConfig, kind: type[BaseAlgorithm], game: Game | None
) -> tuple[str | type[BasePolicy], dict[str, object]]:
    """Choose the policy class and its arguments.

    The arguments follow from the config's `network`, and `policy_kwargs` overrides them.
    """
    network, own = config.network, _imported("policy_kwargs", config.policy_kwargs)
    aliases = list(kind.policy_aliases)
    if config.policy:
        with located("policy"):
            if not is_import_path(config.policy):
                checks.known_keys("name (unless it is an import path)", [config.policy], aliases)
            return as_objects(config.policy), own
    alias = "MlpPolicy" if "MlpPolicy" in aliases or not aliases else aliases[0]
    policy: str | type[BasePolicy] = alias
    default_policy = kind.policy_aliases.get(alias)
    shape: dict[str, object] = {"activation_fn": _activation(network.activation, default_policy)}
    if built_in_of(config):
        if default_policy is MaskableActorCriticPolicy:
            policy = MaskedMlpPolicy  # It is the same network, and samples faster.
        if "optimizer_class" not in own and not learns_all_seats(kind):
            shape["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}
    if game is None or network.architecture == "mlp":
        return policy, {**shape, "net_arch": network.widths, **own}
    if clash := [key for key in own if key == "net_arch" or "features_extractor" in key]:
        raise InputError(f"policy_kwargs.{clash[0]} needs network.architecture mlp")
    shape |= network.model_dump(exclude={"activation"}) | {"layout": game.layout("full")}
    return NetworkPolicy, shape | own


def _activation(name: str, policy: type[BasePolicy] | None) -> object:
    """Return the activation as a torch module, or as a JAX function for the policies of SBX."""
    if policy and any(base.__module__.startswith("sbx.") for base in policy.__mro__):
        return import_object(f"jax.nn:{name}")
    return ACTIVATIONS[name]


def build_callbacks(config: ResolvedConfig) -> list[BaseCallback]:
    callbacks = []
    for index, call in enumerate(config.callbacks):
        with located(f"callbacks[{index}]"):
            try:
                callbacks.append(import_object(call.name)(**copy.deepcopy(call.arguments)))
            except (TypeError, AssertionError) as error:
                raise InputError(f"cannot make {call.name}: {error}") from error
            if not isinstance(callbacks[-1], BaseCallback):
                raise invalid_value(f"what {call.name} makes", callbacks[-1], "an SB3 callback")
    return callbacks


def _without_a_batch_of_one(
    get: Callable[..., Any], batch_size: int | None = None
) -> Iterator[Any]:
    """Yield a rollout's minibatches. A final minibatch of size 1 is merged into the previous one.

    Normalizing the advantage of a single sample would give NaN.
    """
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
    """Refuse a device that is missing, where SB3 would silently fall back to the CPU."""
    try:
        if name != "auto":
            torch.zeros(1, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {name!r} cannot be used ({reason}): try cpu or auto") from None
    return name
