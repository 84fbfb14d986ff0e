"""The one check that an agent is in the env that it was made for, however it was given."""

import json
from collections.abc import Mapping
from typing import Any

from dicegym.common.errors import FitError, InputError, located
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.adapters.pettingzoo_inspect import provenance_of_env
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import Provenance
from .base import Agent

_TO_TRY = "To try it anyway, load it with load_agent(..., transfer=True)"
_TO_WRAP = "Give them to load_agent as wrappers=[...]"
# These of PettingZoo's change nothing for an agent that plays by the rules.
_HARMLESS = {
    "OrderEnforcingWrapper",
    "AssertOutOfBoundsWrapper",
    "TerminateIllegalWrapper",
    "aec_to_parallel_wrapper",
    "parallel_to_aec_wrapper",
}


def check_fit(agent: Agent, name: str, env: EnvDescription, transfer: bool) -> None:
    """Refuse another game, other rules, other spaces, or an env that lacks the agent's wrappers."""
    made, transfer = agent.made_for, transfer or agent.transferred
    with located(f"{name} does not fit this game"):
        if made is not None:
            _check_game(agent, made, env.provenance, transfer)
            if env.game is not None:
                _check_rules(agent, name, made, env.game, transfer)
            elif env.rules is not None and not transfer and hasattr(agent, "metadata"):
                _check_keywords(agent, made, env.rules)
            _check_wrappers(agent, name, made, env, transfer)
        elif agent.features and env.provenance["wrappers"]:
            warn(f"{name} does not say what it was trained on, and gets unwrapped observations")
        _check_spaces(agent, env)


def _check_keywords(agent: Agent, made: Provenance, keywords: Mapping[str, Any]) -> None:
    """In a game that is not ours, hold an agent file to the keywords that made its env."""
    then, now = json.loads(json.dumps([made["rules"], keywords], default=repr))
    keys = {*then, *now} - {"render_mode"}
    values = {key: (then.get(key, "its default"), now.get(key, "the default")) for key in keys}
    unlike = sorted(f"{key}={old}, not {new}" for key, (old, new) in values.items() if old != new)
    if unlike:
        raise FitError(f"it was {agent.verb} with {'; '.join(unlike)}").with_advice(_TO_TRY)


def _check_spaces(agent: Agent, env: EnvDescription) -> None:
    if agent.num_actions not in (None, env.num_actions):
        raise InputError(f"it has {agent.num_actions} actions, and the env {env.num_actions}")
    if agent.features and env.game:
        size = env.game.size(agent.features)
    elif env.is_plain or agent.features:
        return  # The user may wrap a plain env later. Each call of the agent checks the size too.
    else:
        size = env.observation_size
    if agent.sizes is not None and size not in agent.sizes:
        taken = " or ".join(map(str, agent.sizes))
        raise InputError(f"it takes observations of {taken} numbers, and the env gives {size}")


def _classes(wrappers: list[str]) -> list[str]:
    return [wrapper.partition("(")[0] for wrapper in wrappers]


def _relevant(wrappers: list[str]) -> list[str]:
    return [wrapper for wrapper in wrappers if wrapper.partition("(")[0] not in _HARMLESS]


def _env_name(env: Provenance) -> str:
    return env["game"] if env["env_version"] is None else f"{env['game']}_v{env['env_version']}"


def _check_game(agent: Agent, made: Provenance, env: Provenance, transfer: bool) -> None:
    if _env_name(made) == _env_name(env):
        return
    difference = f"it was {agent.verb} on {_env_name(made)}, not {_env_name(env)}"
    if made["env_version"] is not None or env["env_version"] is not None:
        raise InputError(difference)
    if not transfer:
        raise FitError(difference).with_advice(_TO_TRY)


def _check_rules(agent: Agent, name: str, made: Provenance, game: Game, transfer: bool) -> None:
    rules = game.default_rules | made["rules"]
    if rules["num_players"] != game.num_players:
        players = f"num_players={rules['num_players']}, not {game.num_players}"
        is_an_object = name == type(agent).__name__  # Then a default may have set the number.
        reload = f"Load or make one with num_players={game.num_players}"
        advice = reload if is_an_object else f"Give the rule num_players={rules['num_players']}"
        raise InputError(f"it was {agent.verb} for {players}").with_advice(advice)
    if agent.features:
        _check_fields(agent, rules, game)
    if agent.other_rules == "plays" or (transfer and agent.other_rules != "refuses"):
        return
    known = [rules | changes for changes in made.get("rule_variations") or [{}]]
    keys = {_comparable(each) for each in known}
    games = enumerate(game.variations or [game])
    index, other = next(((i, g) for i, g in games if _comparable(g.rules) not in keys), (0, None))
    if other is None or not (unlike := other.rules_unlike(rules)):
        return
    differences = "; ".join(f"{key}={rules[key]}, not {value}" for key, value in unlike.items())
    if len(known) > 1:
        wanted = ", ".join(f"{key}={value}" for key, value in unlike.items())
        differences = f"{len(known):,} rule variations, none of which has {wanted}"
    if game.variations:
        differences += f" as in rule_variations[{index}]"
    if agent.other_rules == "refuses":
        raise InputError(f"it was {agent.verb} with {differences}. It plays no others")
    raise FitError(f"it was {agent.verb} with {differences}").with_advice(_TO_TRY)


def _check_fields(agent: Agent, rules: Mapping[str, Any], game: Game) -> None:
    """No transfer helps an agent that would take one field of the observation for another."""
    unlike = game.rules_unlike(rules)
    own = {key: rules[key] for key in unlike}
    if own and game.variation(0).with_rules(**own).layout("raw") != game.layout("raw"):
        differences = "; ".join(f"{key}={own[key]}, not {value}" for key, value in unlike.items())
        raise InputError(f"it was {agent.verb} with {differences}, and observes other fields")


def _comparable(rules: Mapping[str, Any]) -> str:
    """A time limit is not a rule of the game."""
    return json.dumps({**rules, "max_cycles": None}, sort_keys=True)


def _check_wrappers(
    agent: Agent, name: str, made: Provenance, env: EnvDescription, transfer: bool
) -> None:
    then, now = _relevant(made["wrappers"]), _relevant(env.provenance["wrappers"])
    is_unlisted = not made["wrappers"] and made["env_version"] is not None
    if made["altered"] is False or (bool(now) if is_unlisted else _are_alike(then, now, env)):
        return
    listed = ", ".join(agent.wrapper_names or _classes(then)) or "no wrapper"
    if is_unlisted or {*_classes(then)} - {*_classes(now)}:
        if not transfer:
            error = FitError(f"it needs the wrappers that it was trained behind: {listed}")
            raise error.with_advice(f"{_TO_WRAP}. {_TO_TRY}")
        warn(f"{name} plays without the wrappers that it was trained behind: {listed}")
        return
    here = ", ".join(_classes(now))
    difference = f"trained behind {listed}, and the env here has {here}"
    if _classes(then) == _classes(now):
        difference = f"trained behind {here} with other attributes than here"
    if not transfer:
        raise FitError(f"it was {difference}").with_advice(_TO_TRY)
    warn(f"{name} was {difference}")


def _are_alike(then: list[str], now: list[str], env: EnvDescription) -> bool:
    """Compare wrappers. Attributes that differ in every new env, such as an id, say nothing."""
    if then == now or _classes(then) != _classes(now) or not env.make_env:
        return then == now
    again = _relevant(provenance_of_env(env.make_env())["wrappers"])
    return all(
        old == new or new != other for old, new, other in zip(then, now, again, strict=False)
    )
