"""The env that a config describes, and the name that a report gives its task."""

import hashlib
import json
from dataclasses import replace
from functools import partial

from dicegym.common.errors import InputError, located
from dicegym.common.imports import import_object, is_import_path
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.adapters.pettingzoo_inspect import engine_of
from dicegym.envs.core.variations import list_variations, variations_label
from dicegym.train.results.record import RunLabels
from .config import Config, NameAndArguments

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


def labels_of(config: Config, env: EnvDescription, game_changed: bool = False) -> RunLabels:
    """Name a run's task and algorithm as a report calls them.

    `game_changed` says that the wrappers change how a game starts or ends. The results are then not
    those of the real game, so the task gets a name of its own, even if the config gives it a label.
    """
    rules = env.game.changed_rules() if env.game else config.rules
    if env.game and config.rule_variations is not None:
        rules = {name: rules[name] for name in env.game.shared_rules() if name in rules}
        rules["rule_variations"] = variations_label(config.rule_variations, config.num_envs)
    parts = [config.game, f"{env.num_players}p", *(f"{k}={v}" for k, v in rules.items())]
    task = config.labels.task or " ".join(parts)
    if game_changed and config.wrappers:
        task += f" changed by {' and '.join(map(_name_of_wrapper, config.wrappers))}"
    return RunLabels(task=task, algorithm=config.labels.algorithm or config.algorithm)


def _name_of_wrapper(wrapper: NameAndArguments) -> str:
    """Name a wrapper by its class, and by a short digest of its arguments if it has any."""
    name = wrapper.name.rpartition(":")[2]
    digest = hashlib.sha256(json.dumps(wrapper.arguments, sort_keys=True).encode()).hexdigest()
    return f"{name} {digest[:6]}" if wrapper.arguments else name
