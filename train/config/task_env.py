"""The env that a config describes."""

from dataclasses import replace
from functools import partial

from dicegym.common.errors import InputError, located
from dicegym.common.imports import import_object, is_import_path
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.adapters.pettingzoo_inspect import engine_of
from dicegym.envs.core.variations import list_variations
from .config import Config

_ENVS_SAMPLED = 16
"""How many envs of a user's function are made, to see whether their rules vary."""


def describe_env(config: Config) -> EnvDescription:
    """Describe the env of a config's game, rules and wrappers, without its rule variations."""
    with located("wrappers"):
        wrappers = [partial(import_object(w.name), **w.arguments) for w in config.wrappers]
    env = EnvDescription.of_function(config.game, config.rules, wrappers)
    if env.make_env and env.game and is_import_path(config.game):
        engines = (engine_of(env.make_env()) for _ in range(_ENVS_SAMPLED))
        if any(engine is None or engine.game.rules != env.rules for engine in engines):
            warn(
                f"the rules of {env.name} vary: the run is labelled by the first env's rules, "
                "and has no regret"
            )
            return replace(env, rules_vary=True)
    return env


def with_variations(env: EnvDescription, config: Config) -> EnvDescription:
    """Describe the `num_envs` games of a config together, with its `rule_variations`."""
    if config.rule_variations is None:
        return env
    if not (env.config and env.is_plain):
        raise InputError("rule_variations needs one of dicegym's games, without wrappers")
    # config.yaml lists the rules that a variant implies. A variation's own variant would not
    # replace those rules, so the stored config would describe other games than the given one.
    if spelled_out := env.config.game.set_by_variant:
        listed = list_variations(config.rule_variations, config.num_envs)
        if any("variant" in each for each in listed):
            raise InputError(
                "both rules and rule_variations have a variant: give each variation its own, "
                f"or give {' and '.join(spelled_out)} in rules to apply it to all variations"
            )
    varied = env.config.varied(config.rule_variations, config.num_envs)
    return replace(env, config=varied, provenance=varied.game.provenance())
