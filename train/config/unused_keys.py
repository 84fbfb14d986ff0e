"""Finding the keys that a user has set, but that can have no effect on the run.

Such a key usually means that the run is not the experiment that the user has in mind. Only new
runs are checked, so that a stored run with such a key stays usable.
"""

from operator import attrgetter

from dicegym.common.errors import InputError
from dicegym.common.schema import Section
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.variations import list_variations
from .algorithms import built_in_of, find_algorithm, is_sb3, learns_all_seats
from .config import Config
from .defaults import has_a_critic, overridden_keys, resolve_for
from .loading import is_spelled_out
from .resolved import ResolvedConfig, ResolvedSelfPlay
from .task_env import describe_env


def refuse_unused_keys(given: Config) -> None:
    if unused := unused_keys(given):
        problems = (f"{key} can have no effect: {reason}" for key, reason in unused.items())
        raise InputError("; ".join(problems))


def unused_keys(given: Config) -> dict[str, str]:
    """List the keys that differ from their default but have no effect, each with the reason."""
    env = describe_env(given)
    config = resolve_for(given, env)
    unused = {
        key: reason
        for key, reason in _without_effect(given, config, env).items()
        if not _is_default(key, given, env)
    }
    asked = "learning_rate_schedule" in given.model_fields_set and given.learning_rate_schedule
    if asked and asked != config.learning_rate_schedule and "learning_rate_schedule" not in unused:
        unused["learning_rate_schedule"] = "it needs a number as hyperparameters.learning_rate"
    if config.self_play.snapshot_every < config.self_play.refresh_every:
        unused["self_play.snapshot_every"] = (
            "it is below refresh_every, and the opponent pool grows only at a refresh"
        )
    if config.critic_warmup >= config.steps:
        unused["steps"] = "the policy would never change, since critic_warmup takes all the steps"
    starts = config.hyperparameters.get("learning_starts")
    if built_in_of(config) and starts and starts >= config.steps:
        unused["hyperparameters"] = f"the run ends before learning_starts, which is {starts:,}"
    if replaced := _rules_never_played(given, env):
        unused["rules"] = f"each of rule_variations replaces its {' and '.join(replaced)}"
    return unused


def _without_effect(given: Config, config: ResolvedConfig, env: EnvDescription) -> dict[str, str]:
    """List the keys that this run ignores, whatever their values are."""
    algorithm, reasons = find_algorithm(config.algorithm), overridden_keys(given)
    if not has_a_critic(algorithm):
        reasons["critic_warmup"] = f"{config.algorithm} has no critic that a run could train alone"
    # Setting only `past_share: 0` is always accepted, since it just turns the opponent pool off.
    if config.self_play != ResolvedSelfPlay(past_share=0):
        if not config.self_play.past_share and learns_all_seats(algorithm):
            reasons["self_play"] = "its past_share is 0"
        if not config.self_play_weights or env.num_players == 1:
            reasons["self_play"] = 'the learner has no opponent "self"'
    if not config.evaluation.exploitability:
        reasons["evaluation.tolerance"] = "evaluation.exploitability is false"
    if env.num_players == 1:
        reasons |= dict.fromkeys(("opponents", "evaluation.opponent"), "solitaire has no opponent")
    return reasons


def _is_default(key: str, given: Config, env: EnvDescription) -> bool:
    """Tell whether a key is left out, or has the value that it would get if it were left out."""
    bare = Config(**given.model_dump(include={"game", "algorithm", "inherit_defaults"}))
    defaults = [bare, resolve_for(bare, env)]
    # If the user gives a policy, the architecture `auto` resolves to `mlp`, so `mlp` counts as a
    # default too.
    if is_sb3(find_algorithm(given.algorithm)):
        defaults.append(resolve_for(bare.with_settings({"network.architecture": "mlp"}), env))
    value, *default_values = (_leaves(attrgetter(key)(each)) for each in (given, *defaults))
    return all(any(each == other[name] for other in default_values) for name, each in value.items())


def _leaves(value: object) -> dict[str, object]:
    return value.model_dump() if isinstance(value, Section) else {"": value}


def _rules_never_played(config: Config, env: EnvDescription) -> list[str]:
    """List the rules that the config sets, but that each of its variations replaces."""
    game, evaluation = env.game, config.evaluation
    own_variations = [evaluation.rule_variations]
    own_variations += [extra.rule_variations for extra in evaluation.extra.values()]
    if not (game and config.rule_variations) or any(own_variations):
        return []
    listed = list_variations(config.rule_variations, config.num_envs)
    asked = game.changed_rules() | ({} if is_spelled_out(config.rules, game) else config.rules)
    return [name for name in asked if all(name in game.expand(each) for each in listed)]
