"""From a config to an SB3 model."""

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import AfterValidator, Field
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import as_objects, import_object, is_import_path
from dicegym.common.schema import Amount, Count, Flag, Fraction, Integer, Section, validate
from dicegym.envs.core.game import Game
from dicegym.train.sb3.export import ACTIVATIONS
from dicegym.train.sb3.ippo import IPPO
from dicegym.train.sb3.masked_a2c import MaskableA2C
from dicegym.train.sb3.masked_dqn import MaskableDQN
from dicegym.train.sb3.mmd import MMD
from dicegym.train.sb3.policies import MaskedMlpPolicy, NetworkPolicy
from .config import Config

_PPO = {
    "learning_rate": 3e-3,
    "n_steps": 16,
    "gae_lambda": 0.7,
    "batch_size": 1024,
    "n_epochs": 2,
    "ent_coef": 0.02,
}
_IPPO = {"n_steps": 16, "n_epochs": 2}
_A2C = {
    "learning_rate": 5e-3,
    "n_steps": 4,
    "gae_lambda": 0.8,
    "normalize_advantage": True,
    "ent_coef": 0.08,
}
_DQN = {
    "learning_rate": 2e-3,
    "buffer_size": 200_000,
    "learning_starts": 10_000,
    "batch_size": 512,
    "train_freq": 1,
    "gradient_steps": 2,
    "target_update_interval": 4000,
    "exploration_fraction": 0.3,
}


class BuiltIn(NamedTuple):
    kind: Any
    defaults: dict[str, Any]
    """Those of ours that differ from the class's. To change one is to make a new config format."""
    fine_tuning: dict[str, Any]
    """Further defaults for a run that starts from a trained agent."""
    is_slow: bool = False
    """Whether it needs opponents that it can beat, in a game where shaping does not suffice."""


ALGORITHMS = {
    "ippo": BuiltIn(IPPO, _IPPO, {"learning_rate": 3e-4}),
    "mmd": BuiltIn(MMD, _IPPO, {"learning_rate": 3e-4}),
    "maskable-ppo": BuiltIn(MaskablePPO, _PPO, {"learning_rate": 1e-4}),
    "maskable-a2c": BuiltIn(MaskableA2C, _A2C, {"learning_rate": 5e-5}, is_slow=True),
    "maskable-dqn": BuiltIn(
        MaskableDQN, _DQN, {"learning_rate": 3e-5, "exploration_initial_eps": 0.05}, is_slow=True
    ),
    "ppo": BuiltIn(PPO, _PPO, {"learning_rate": 1e-4}),
}
_RL_ZOO_KEYS = {
    "n_timesteps": "give `steps` beside hyperparameters",
    "n_envs": "give `num_envs` beside hyperparameters",
    "policy": "give it beside hyperparameters",
    "policy_kwargs": "give it beside hyperparameters",
    "env_wrapper": "give `wrappers` beside hyperparameters",
    "callback": "give `callbacks` beside hyperparameters",
    "normalize": "leave it out, since the games' observations are scaled already",
}
_SET_BY_THE_RUN = {
    "policy",
    "env",
    "policy_kwargs",
    "seed",
    "device",
    "tensorboard_log",
    "verbose",
    "_init_setup_model",
}
_BUFFER_KEYS = {"n_steps", "replay_buffer_class", "optimize_memory_usage"}
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")
_FINAL_RATE_SHARE = 0.01  # A rate of 0 would waste the last update.


_Steps = Annotated[Count, Field(le=10**8)]


def _not_zero(gradient_steps: int) -> int:
    if not gradient_steps:
        raise invalid_value("hyperparameters.gradient_steps", 0, "1 or more, or -1 as in SB3")
    return gradient_steps


class Hyperparameters(Section):
    """The numbers that the built-in algorithms take. Each takes only some of them."""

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
    final_ent_share: Fraction = 0
    kl_coef: Amount = 0
    vf_coef: Amount = 0
    max_grad_norm: Amount = 0
    target_kl: Amount | None = None
    buffer_size: _Steps = 0
    learning_starts: Annotated[Integer, Field(ge=0, le=10**8)] = 0
    train_freq: _Steps = 0
    gradient_steps: Annotated[Integer, Field(ge=-1, le=10**8), AfterValidator(_not_zero)] = 0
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
    """Return the SB3 class or the user's function that a config names."""
    if not is_import_path(name):
        known = checks.choice("algorithm (unless it is an import path)", name, ALGORITHMS)
        return ALGORITHMS[known].kind
    with located("algorithm"):
        if not callable(algorithm := import_object(name)):
            raise invalid_value(name, algorithm, "an SB3 class or a function")
    return algorithm


def is_sb3(algorithm: Any) -> bool:
    return isinstance(algorithm, type) and issubclass(algorithm, BaseAlgorithm)


def learns_all_seats(algorithm: Any) -> bool:
    return isinstance(algorithm, type) and issubclass(algorithm, IPPO)


def _parameters(kind: Any) -> dict[str, Any]:
    """List a class's arguments and defaults. `MMD` hands its other arguments on to `IPPO`."""
    classes = (IPPO, MMD) if kind is MMD else (kind,)
    return {k: p.default for each in classes for k, p in inspect.signature(each).parameters.items()}


def complete_hyperparameters(config: Config, gamma: float) -> dict[str, Any]:
    """Check a built-in algorithm's hyperparameters, and spell out every number that it takes."""
    kind, ours, fine_tuning, _ = ALGORITHMS[config.algorithm.lower()]
    # The masks of the next states need the buffer that we give DQN, as it is.
    reserved = _SET_BY_THE_RUN | (_BUFFER_KEYS if kind is MaskableDQN else {"kwargs"})
    known = {key: default for key, default in _parameters(kind).items() if key not in reserved}
    for key in config.hyperparameters.keys() & _RL_ZOO_KEYS:
        raise InputError(f"hyperparameters.{key} is RL Zoo's key: here, {_RL_ZOO_KEYS[key]}")
    checks.known_keys("key in hyperparameters", config.hyperparameters, known)
    values = {key: known[key] for key in known if key in Hyperparameters.model_fields}
    values |= ours | (fine_tuning if config.init_from else {}) | {"gamma": gamma}
    if "learning_starts" in values:  # A short run must get to its updates too.
        values["learning_starts"] = min(values["learning_starts"], config.steps // 10)
    values |= config.hyperparameters
    numbers = {
        key: value
        for key, value in values.items()
        if key in Hyperparameters.model_fields
        and not (key in _SCHEDULES and is_import_path(value))
        and not (key == "train_freq" and isinstance(value, list))
    }
    checked = validate(Hyperparameters, numbers, "hyperparameters")
    return values | checked.model_dump(exclude_unset=True)


def build_model(config: Config, game: Game | None, venv: VecEnv) -> Any:
    """Build the SB3 model of a complete config, and try its policy once."""
    kind, kwargs = find_algorithm(config.algorithm), _imported("hyperparameters", config)
    if isinstance(kwargs.get("train_freq"), list):
        kwargs["train_freq"] = tuple(kwargs["train_freq"])
    if config.learning_rate_schedule == "linear":
        first = kwargs["learning_rate"]
        kwargs["learning_rate"] = LinearSchedule(first, first * _FINAL_RATE_SHARE, 1.0)
    if config.reward_scale not in (None, 1):
        venv = ScaledRewards(venv, config.reward_scale or 1)
    policy, shape = _policy(config, kind, game)
    device = _device(config.device)
    keys = [key for key in ("hyperparameters", "policy", "policy_kwargs") if getattr(config, key)]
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


def _imported(key: str, config: Config) -> dict[str, Any]:
    values = {}
    for name, value in getattr(config, key).items():
        with located(f"{key}.{name}"):
            values[name] = as_objects(value)
        if isinstance(values[name], str) and name.endswith(("_fn", "_class")):
            example = "torch.nn:ReLU" if name.endswith("_fn") else "torch.optim:AdamW"
            raise invalid_value(f"{key}.{name}", value, f"an import path, such as {example}")
    return values


def _policy(config: Config, kind: Any, game: Game | None) -> tuple[Any, dict[str, Any]]:
    """Choose the policy and its arguments: ours from `network`, with `policy_kwargs` on top."""
    network, own = config.network, _imported("policy_kwargs", config)
    aliases = list(kind.policy_aliases)
    if config.policy:
        with located("policy"):
            if not is_import_path(config.policy):
                checks.known_keys("name (unless it is an import path)", [config.policy], aliases)
            return as_objects(config.policy), own
    policy: Any = "MlpPolicy" if "MlpPolicy" in aliases or not aliases else aliases[0]
    shape: dict[str, Any] = {"activation_fn": ACTIVATIONS[network.activation]}
    if config.algorithm in ALGORITHMS:
        policy = MaskedMlpPolicy if issubclass(kind, MaskablePPO) else policy
        if "optimizer_class" not in own and not learns_all_seats(kind):
            shape["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}
    if game is None or network.architecture == "mlp":
        return policy, {**shape, "net_arch": network.widths, **own}
    if clash := [key for key in own if key == "net_arch" or "features_extractor" in key]:
        raise InputError(f"policy_kwargs.{clash[0]} needs network.architecture mlp")
    shape |= network.model_dump(exclude={"activation"}) | {"layout": game.layout("full")}
    return NetworkPolicy, shape | own


def build_callbacks(config: Config) -> list[BaseCallback]:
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
    """Refuse a device that is missing. SB3 would fall back to the CPU in silence."""
    try:
        if name != "auto":
            torch.zeros(1, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {name!r} cannot be used ({reason}): try cpu or auto") from None
    return name
