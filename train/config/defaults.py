"""`resolve`, which fills in the defaults that depend on a config's env or algorithm."""

import inspect

from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from dicegym.agents.base import SELF
from dicegym.agents.neural.architectures import find_architecture
from dicegym.agents.neural.network import Network
from dicegym.agents.sources import find_agent
from dicegym.common.errors import InputError, located
from dicegym.common.imports import is_import_path
from dicegym.common.schema import validate
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game
from .algorithms import Algorithm, built_in_of, find_algorithm, is_sb3, learns_all_seats
from .config import Config, keys_with
from .hyperparameters import with_defaults
from .resolved import DEFAULT_PAST_SHARE, ResolvedConfig
from .roles import Trait
from .settings import merged
from .task_env import describe_env

_CRITIC_WARMUP_STEPS = 100_000


def resolve(config: Config) -> ResolvedConfig:
    """Fill in every default. This builds one env, and no model."""
    return resolve_for(config, describe_env(config))


def resolve_for(given: Config, env: EnvDescription) -> ResolvedConfig:
    """Like `resolve`, for a caller that already has the description of the config's env."""
    config = _with_its_network(given, env.game)
    data = merged(config.model_dump(), _task_defaults(config, env), _learner_defaults(config, env))
    for key in overridden_keys(config):
        section, _, name = key.rpartition(".")
        del (data[section] if section else data)[name]
    if isinstance(given, ResolvedConfig):
        data["threads_given"] = given.threads_given
        data["evaluation"]["games_given"] = given.evaluation.games_given
    else:
        data["threads_given"] = "threads" in given.model_fields_set
        data["evaluation"]["games_given"] = "games" in given.evaluation.model_fields_set
    return validate(ResolvedConfig, data)


def _with_its_network(config: Config, game: Game | None) -> Config:
    """Fill in the network settings that a config leaves unset from the agent in `init_from`."""
    network = config.network
    if config.policy or not config.init_from or (network.architecture != "auto" and network.widths):
        # A stored config has all network settings, so a run can resume without that agent's file.
        return config
    with located("init_from"):
        source = find_agent(config.init_from, game)
    if not isinstance(source, Network):
        return config
    settings = source.metadata.model_dump(include={"architecture", "widths", "activation"})
    given = network.model_dump(exclude_unset=True, exclude_defaults=True)
    return config.with_settings({"network": settings | given})


def _task_defaults(config: Config, env: EnvDescription) -> dict[str, object]:
    """Return the defaults that are the same for every algorithm, so that comparisons are fair."""
    spec, reward = (env.config.game.spec, env.config.reward) if env.config else (None, None)
    if config.shaping and not (spec and spec.potential):
        raise InputError("shaping needs one of dicegym's games")
    # An untrained agent hardly ever wins, so the reward `win` alone would teach it little.
    shaping = float(bool(spec and spec.potential and reward == "win"))
    scale = spec.reward_scale if spec and reward != "win" else 1.0
    settings: dict[str, object] = {
        "evaluation.opponent": config.evaluation.opponent or env.default_opponent,
        "reward_scale": config.reward_scale or scale,
        "shaping": shaping if config.shaping is None else config.shaping,
    }
    if env.config and not is_import_path(config.game):
        game, options = env.config.game, {"reward": reward, "features": env.config.features}
        settings |= {"game": game.spec.id, "rules": config.rules | game.rules | options}
    return settings


def _learner_defaults(config: Config, env: EnvDescription) -> dict[str, object]:
    """Return the defaults that follow from the algorithm's class and its base classes."""
    algorithm, built_in = find_algorithm(config.algorithm), built_in_of(config)
    settings: dict[str, object] = {"opponents": config.opponents or _opponents(config, env)}
    if not is_import_path(config.algorithm):
        settings["algorithm"] = config.algorithm.lower()
    if config.self_play.past_share is None:
        settings["self_play.past_share"] = built_in.past_share if built_in else DEFAULT_PAST_SHARE
    if config.critic_warmup is None:
        warms_up = config.init_from and config.inherit_defaults and has_a_critic(algorithm)
        settings["critic_warmup"] = min(_CRITIC_WARMUP_STEPS, config.steps // 3) if warms_up else 0
    if is_sb3(algorithm):
        hyperparameters = _hyperparameters(config, algorithm, env)
        rate = hyperparameters.get("learning_rate")
        schedule = (rate is not None and config.learning_rate_schedule) or "constant"
        architecture = _architecture(config, env, issubclass(algorithm, MaskablePPO))
        widths = config.network.widths or list(find_architecture(architecture).default_widths)
        settings |= {
            "hyperparameters": hyperparameters,
            "learning_rate_schedule": None if is_import_path(rate) else schedule,
            "network.architecture": architecture,
            "network.widths": widths,
        }
    return settings


def _opponents(config: Config, env: EnvDescription) -> str:
    multiplayer = env.num_players > 1
    if not env.game or (multiplayer and learns_all_seats(find_algorithm(config.algorithm))):
        return SELF
    spec, built_in = env.game.spec, built_in_of(config)
    needs_wins = multiplayer and built_in and built_in.learns_slowly and not spec.shaping_suffices
    return SELF if needs_wins else spec.default_opponent


def _hyperparameters(
    config: Config, kind: type[BaseAlgorithm], env: EnvDescription
) -> dict[str, object]:
    if built_in := built_in_of(config):
        return with_defaults(config, kind, built_in, env)
    gamma = inspect.signature(kind).parameters.get("gamma")
    own_gamma = {"gamma": gamma.default} if gamma and isinstance(gamma.default, float) else {}
    return own_gamma | config.hyperparameters


def _architecture(config: Config, env: EnvDescription, masked_actor: bool) -> str:
    game, name = env.game, config.network.architecture
    fitting = []
    if masked_actor and game and env.observation_size == game.size("full"):
        fitting = list(game.spec.architectures)
    if name == "auto":
        # A game's own architecture relies on what each feature means, which a wrapper may change.
        own = config.policy or config.policy_kwargs
        return fitting[0] if fitting and not (env.provenance["wrappers"] or own) else "mlp"
    find_architecture(name)
    if name not in ("mlp", *fitting):
        raise InputError(
            f"network.architecture {name} needs the full observation of its own game, "
            "and ippo, mmd, ema-magnet, maskable-ppo or maskable-a2c: use mlp"
        )
    return name


def has_a_critic(algorithm: Algorithm) -> bool:
    return is_sb3(algorithm) and issubclass(algorithm, OnPolicyAlgorithm)


def overridden_keys(config: Config) -> dict[str, str]:
    """List the keys that have no effect with this algorithm or policy, each with the reason."""
    if not is_sb3(find_algorithm(config.algorithm)):
        reason = f"it is for SB3 algorithms, and {config.algorithm} is a function"
        return dict.fromkeys(keys_with(Trait.SB3_ONLY), reason)
    if config.policy:
        return {"network": "policy is given"}
    pairs = (("network.widths", "net_arch"), ("network.activation", "activation_fn"))
    return {key: f"policy_kwargs has {own}" for key, own in pairs if own in config.policy_kwargs}
