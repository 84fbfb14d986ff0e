"""From a validated config to a complete one, in which no default is left open."""

import inspect
from operator import attrgetter
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from dicegym.agents.base import SELF
from dicegym.agents.neural.architectures import find_architecture
from dicegym.common.errors import InputError
from dicegym.common.imports import is_import_path
from dicegym.common.schema import validate
from dicegym.envs.adapters.description import EnvDescription
from .algorithms import (
    ALGORITHMS,
    complete_hyperparameters,
    find_algorithm,
    is_sb3,
    learns_all_seats,
)
from .config import Config, SelfPlaySettings, keys_with
from .roles import Trait

_CRITIC_WARMUP = 100_000  # Steps, but no more than a third of a run.


def complete(config: Config, env: EnvDescription) -> Config:
    """Fill in the defaults that depend on the env or the algorithm. All else only reads these."""
    ours, algorithm = env.config, find_algorithm(config.algorithm)
    opponent = ours.game.spec.default_opponent if ours else "random"
    scale = ours.game.spec.reward_scale if ours and ours.reward != "win" else 1.0
    if config.shaping and not (ours and ours.game.spec.potential):
        raise InputError("shaping needs one of dicegym's games")
    settings: dict[str, Any] = {
        "opponents": config.opponents or _default_opponents(config, env),
        "evaluation.opponent": config.evaluation.opponent or opponent,
        "reward_scale": config.reward_scale or scale,
    }
    if ours and not is_import_path(config.game):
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
        architecture = _architecture(config, env, issubclass(algorithm, MaskablePPO))
        widths = config.network.widths or list(find_architecture(architecture).default_widths)
        settings |= {"network.architecture": architecture, "network.widths": widths}
    return _as_it_runs(config.with_settings(settings))


def _default_opponents(config: Config, env: EnvDescription) -> Any:
    has_rivals = env.num_players > 1
    if not env.config or (has_rivals and learns_all_seats(find_algorithm(config.algorithm))):
        return SELF
    spec, built_in = env.config.game.spec, ALGORITHMS.get(config.algorithm.lower())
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
    settings: dict[str, Any] = {
        "learning_rate_schedule": None if is_import_path(rate) else schedule
    }
    gamma = inspect.signature(kind).parameters.get("gamma")
    if gamma and isinstance(gamma.default, float) and "gamma" not in config.hyperparameters:
        settings["hyperparameters.gamma"] = gamma.default
    return config.with_settings(settings)


def _overridden(config: Config) -> dict[str, str]:
    """List the keys that have no effect with this algorithm or policy, each with the reason."""
    if not is_sb3(find_algorithm(config.algorithm)):
        reason = f"it is for SB3 algorithms, and {config.algorithm} is a function"
        return dict.fromkeys(keys_with(Trait.SB3_ONLY), reason)
    if config.policy:
        return {"network": "policy is given"}
    pairs = (("network.widths", "net_arch"), ("network.activation", "activation_fn"))
    return {key: f"policy_kwargs has {own}" for key, own in pairs if own in config.policy_kwargs}


def in_effect(config: Config) -> Config:
    """Give a complete config as a run stores it: it states every key, but for overridden ones."""
    data = _as_it_runs(config).model_dump(mode="json")
    for key in _overridden(config):
        section, _, name = key.rpartition(".")
        del (data[section] if section else data)[name]
    return validate(Config, data)


def idle_keys(given: Config, config: Config, env: EnvDescription) -> dict[str, str]:
    """List the keys that differ from their default but have no effect, each with the reason."""
    reasons = _overridden(config)
    if not _has_a_critic(find_algorithm(config.algorithm)):
        reasons["critic_warmup"] = f"{config.algorithm} has no critic that a run could train alone"
    if not config.self_play.past_share and learns_all_seats(find_algorithm(config.algorithm)):
        reasons["self_play"] = "its past_share is 0"
    if not self_play_weights(config) or env.num_players == 1:
        reasons["self_play"] = 'the learner has no opponent "self"'
    if env.num_players == 1:
        reasons |= dict.fromkeys(("opponents", "evaluation.opponent"), "solitaire has no opponent")
    bare = Config(game=given.game, algorithm=given.algorithm)
    if is_sb3(find_algorithm(config.algorithm)):  # The default network depends on these two.
        bare = bare.with_settings({"policy": given.policy, "policy_kwargs": given.policy_kwargs})
    default = complete(bare, env)
    changed = [key for key in reasons if attrgetter(key)(config) != attrgetter(key)(default)]
    if config.self_play == SelfPlaySettings(past_share=0):  # It asks for nothing.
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
    """Return the opponents and their weights, if the learner is among them."""
    opponents = config.opponents
    weights = opponents if isinstance(opponents, dict) else {str(opponents): 1.0}
    return weights if weights.get(SELF) else None


def _architecture(config: Config, env: EnvDescription, masked_actor: bool) -> str:
    game, name = env.game, config.network.architecture
    fitting = []
    if masked_actor and game and env.observation_size == game.size("full"):
        fitting = list(game.spec.architectures)
    if name == "auto":  # Wrappers may have changed what the observation means.
        own = config.policy or config.policy_kwargs
        return fitting[0] if fitting and not (env.provenance["wrappers"] or own) else "mlp"
    find_architecture(name)
    if name not in ("mlp", *fitting):
        raise InputError(
            f"network.architecture {name} needs the full observation of its own game, "
            "and ippo, mmd, maskable-ppo or maskable-a2c: use mlp"
        )
    return name
