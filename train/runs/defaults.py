"""From a validated config to a complete one, in which no default is left open."""

import inspect
from operator import attrgetter
from typing import Any, NamedTuple

from sb3_contrib import MaskablePPO
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from dicegym.agents.base import SELF
from dicegym.agents.neural.architectures import find_architecture
from dicegym.common.errors import InputError
from dicegym.common.imports import IMPORT_PATH
from dicegym.envs.adapters.pettingzoo_inspect import engine_of, flat_spaces, unwrapped_config
from dicegym.envs.core.config import EnvConfig
from .algorithms import (
    ALGORITHMS,
    complete_hyperparameters,
    find_algorithm,
    is_path,
    is_sb3,
    learns_all_seats,
)
from .config import Config, SelfPlay

_SB3_KEYS = ("learning_rate_schedule", "network", "device")
_OPTIONAL_KEYS = ("policy", "policy_kwargs", "callbacks", "init_from")
_CRITIC_WARMUP = 100_000  # Steps, but no more than a third of a run.


class EnvFacts(NamedTuple):
    """What the defaults depend on. Wrappers and foreign games show it only once they are built."""

    num_players: int
    observation_size: int
    env_config: EnvConfig | None
    """`None` for an env that is not ours."""
    wrapped: bool

    @classmethod
    def of(cls, env: Any) -> "EnvFacts":
        size, engine = flat_spaces(env)[0].shape[0], engine_of(env)
        ours = engine.config if engine else None
        return cls(len(env.possible_agents), size, ours, unwrapped_config(env) is None)


def complete(config: Config, facts: EnvFacts) -> Config:
    """The config as a run's config.yaml states it. A pure function: all else only reads this."""
    ours, algorithm = facts.env_config, find_algorithm(config.algorithm)
    opponent = ours.game.spec.default_opponent if ours else "random"
    scale = ours.game.spec.reward_scale if ours and ours.reward != "win" else 1.0
    if config.shaping and not (ours and ours.game.spec.potential):
        raise InputError("shaping needs one of dicegym's games")
    settings: dict[str, Any] = {
        "opponents": config.opponents or _default_opponents(config, facts),
        "evaluation.opponent": config.evaluation.opponent or opponent,
        "reward_scale": config.reward_scale or scale,
    }
    if ours and not IMPORT_PATH.fullmatch(config.game):
        options = {"reward": ours.reward, "features": ours.features}
        settings |= {"game": ours.game.spec.id, "rules": config.rules | ours.game.rules | options}
    shaping = warmup = 0
    if (name := config.algorithm.lower()) in ALGORITHMS:
        gamma = 1.0 if ours and "max_cycles" not in ours.game.rules else 0.99
        settings |= {"algorithm": name, "hyperparameters": complete_hyperparameters(config, gamma)}
        # A beginner never wins, so `win` alone teaches it nothing.
        shaping = bool(ours and ours.reward == "win" and ours.game.spec.potential)
        if config.init_from and _has_a_critic(algorithm):
            warmup = min(_CRITIC_WARMUP, config.steps // 3)
    settings["shaping"] = float(shaping) if config.shaping is None else config.shaping
    settings["critic_warmup"] = warmup if config.critic_warmup is None else config.critic_warmup
    if is_sb3(algorithm):
        architecture = _architecture(config, facts, issubclass(algorithm, MaskablePPO))
        widths = config.network.widths or list(find_architecture(architecture).default_widths)
        settings |= {"network.architecture": architecture, "network.widths": widths}
    elif given_keys := [key for key in _OPTIONAL_KEYS if getattr(config, key)]:
        raise InputError(
            f"{given_keys[0]} is for SB3 algorithms, and {config.algorithm} is a function"
        )
    return _as_it_runs(config.with_settings(settings))


def _default_opponents(config: Config, facts: EnvFacts) -> Any:
    has_rivals = facts.num_players > 1
    if not facts.env_config or (has_rivals and learns_all_seats(find_algorithm(config.algorithm))):
        return SELF
    spec, built_in = facts.env_config.game.spec, ALGORITHMS.get(config.algorithm.lower())
    needs_wins = has_rivals and built_in and built_in.is_slow and not spec.shaping_suffices
    return SELF if needs_wins else spec.default_opponent


def _has_a_critic(algorithm: Any) -> bool:
    return is_sb3(algorithm) and issubclass(algorithm, OnPolicyAlgorithm)


def _as_it_runs(config: Config) -> Config:
    """Our defaults are for the built-in algorithms. An imported SB3 class keeps its own."""
    if not is_sb3(kind := find_algorithm(config.algorithm)):
        return config
    rate = config.hyperparameters.get("learning_rate")
    schedule = (rate is not None and config.learning_rate_schedule) or "constant"
    settings: dict[str, Any] = {"learning_rate_schedule": None if is_path(rate) else schedule}
    gamma = inspect.signature(kind).parameters.get("gamma")
    if gamma and isinstance(gamma.default, float) and "gamma" not in config.hyperparameters:
        settings["hyperparameters.gamma"] = gamma.default
    return config.with_settings(settings)


def _overridden(config: Config) -> dict[str, str]:
    """The keys that have no effect with this algorithm or policy, and why."""
    if not is_sb3(find_algorithm(config.algorithm)):
        return dict.fromkeys(_SB3_KEYS, f"{config.algorithm} is a function, and is not told it")
    if config.policy:
        return {"network": "policy is given"}
    pairs = (("network.widths", "net_arch"), ("network.activation", "activation_fn"))
    return {key: f"policy_kwargs has {own}" for key, own in pairs if own in config.policy_kwargs}


def in_effect(config: Config) -> dict[str, Any]:
    """A complete config as plain data, without the keys that are overridden."""
    data = _as_it_runs(config).model_dump(mode="json")
    for key in _overridden(config):
        section, _, name = key.rpartition(".")
        del (data[section] if section else data)[name]
    return data


def idle_keys(given: Config, config: Config, facts: EnvFacts) -> dict[str, str]:
    """The keys that have another value than their default, but no effect. Each with the reason."""
    reasons = _overridden(config)
    if not _has_a_critic(find_algorithm(config.algorithm)):
        reasons["critic_warmup"] = f"{config.algorithm} has no critic that a run could train alone"
    if not config.self_play.past_share and learns_all_seats(find_algorithm(config.algorithm)):
        reasons["self_play"] = "its past_share is 0"
    if not self_play_weights(config) or facts.num_players == 1:
        reasons["self_play"] = 'the learner has no opponent "self"'
    if facts.num_players == 1:
        reasons |= dict.fromkeys(("opponents", "evaluation.opponent"), "solitaire has no opponent")
    bare = Config(game=given.game, algorithm=given.algorithm, policy=given.policy)
    default = complete(bare.with_settings({"policy_kwargs": given.policy_kwargs}), facts)
    changed = [key for key in reasons if attrgetter(key)(config) != attrgetter(key)(default)]
    if config.self_play == SelfPlay(past_share=0):  # It asks for nothing.
        changed = [key for key in changed if key != "self_play"]
    idle = {key: reasons[key] for key in changed}
    asked = "learning_rate_schedule" in given.model_fields_set and given.learning_rate_schedule
    if asked and asked != config.learning_rate_schedule:
        idle["learning_rate_schedule"] = "it needs a number as hyperparameters.learning_rate"
    if config.self_play.snapshot_every < config.self_play.refresh_every:
        idle["self_play.snapshot_every"] = "it is below refresh_every, at which the pool grows"
    if (config.critic_warmup or 0) >= config.steps:
        idle["steps"] = "the policy would never change, since critic_warmup takes them all"
    starts = config.hyperparameters.get("learning_starts")
    if config.algorithm in ALGORITHMS and starts and starts >= config.steps:
        idle["hyperparameters"] = f"the run ends before learning_starts, which is {starts:,}"
    return idle


def self_play_weights(config: Config) -> dict[str, float] | None:
    """The opponents and their weights, if the learner is among them."""
    opponents = config.opponents
    weights = opponents if isinstance(opponents, dict) else {str(opponents): 1.0}
    return weights if weights.get(SELF) else None


def _architecture(config: Config, facts: EnvFacts, masked_actor: bool) -> str:
    game, name = facts.env_config and facts.env_config.game, config.network.architecture
    fitting = []
    if masked_actor and game and facts.observation_size == game.size("full"):
        fitting = list(game.spec.architectures)
    if name == "auto":  # Wrappers may have changed what the observation means.
        own = config.policy or config.policy_kwargs
        return fitting[0] if fitting and not (facts.wrapped or own) else "mlp"
    find_architecture(name)
    if name not in ("mlp", *fitting):
        raise InputError(
            f"network.architecture {name} needs the full observation of its own game, "
            "and ippo, mmd, maskable-ppo or maskable-a2c: use mlp"
        )
    return name
