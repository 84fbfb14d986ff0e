"""The one check that an agent is in the env that it was made for, however it was given."""

import json
from collections.abc import Mapping
from typing import Any

from dicegym.common.errors import InputError, located
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_inspect import layers_of
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import Provenance
from .base import Agent
from .table import Table

_TO_TRY = "To try it anyway, pass transfer=True, or --transfer on the command line"
_TO_WRAP = (
    "Give them to load_agent as wrappers=[...], or as --wrapper AGENT=package.module:name on the "
    "command line"
)
_CHECKERS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper")
_CONVERTERS = ("aec_to_parallel_wrapper", "parallel_to_aec_wrapper")


def check_fit(agent: Agent, name: str, game: Game | None, env: Provenance, transfer: bool) -> None:
    """Refuse another game, other rules or other observations, or warn where that is in doubt.

    `game` is `None` in an env that is not ours.
    """
    made, transfer = agent.made_for, transfer or agent.transferred
    with located(f"{name} does not fit this game"):
        if made is not None:
            _check_game(agent, made, env)
            if game is not None:
                _check_rules(agent, name, made, game, transfer)
            try:
                _check_wrappers(agent, name, made, env)
            except InputError:
                if not transfer:
                    raise
                listed = ", ".join(agent.wrapper_names or made["wrappers"])
                warn(f"{name} plays without the wrappers that changed its observations: {listed}")
        elif agent.features and env["wrappers"]:
            warn(f"{name} does not say what it was trained on, and gets unwrapped observations")
        if game is not None and (
            agent.num_actions not in (None, game.num_actions)
            or (agent.features and game.size(agent.features) not in (agent.sizes or ()))
        ):
            raise InputError(f"its inputs or outputs are not those of {game.spec.env_name}")


def check_same_game(agent: Agent, name: str, table: Table, env: Provenance) -> None:
    """In a game that is not ours, refuse what `check_fit` can only doubt without the env itself."""
    made = agent.made_for
    if made is None or made["env_version"] is not None or table.game:
        return
    kinds = type(layers_of(table.env)[-1]).__mro__
    rules, given = made["rules"], json.loads(json.dumps(table.rules, default=repr))
    unlike = [
        f"{k}={rules[k]}, not {given[k]}" for k in rules if given.get(k, rules[k]) != rules[k]
    ]
    # A live model's list may hold `VecEnv` wrappers, which no function of the env can stand for.
    own = _kinds(made) if hasattr(agent, "metadata") else set()
    with located(f"{name} does not fit this game"):
        if made["game"] not in [f"{kind.__module__}.{kind.__qualname__}" for kind in kinds]:
            raise InputError(f"it was {agent.verb} on {made['game']}, not {env['game']}. {_TO_TRY}")
        if unlike:
            raise InputError(f"it was {agent.verb} with {'; '.join(unlike)}. {_TO_TRY}")
        if missing := own - _kinds(env) - {*_CHECKERS, *_CONVERTERS}:
            listed = ", ".join(agent.wrapper_names or sorted(missing))
            raise InputError(f"it needs its wrappers: {listed}. {_TO_WRAP}. {_TO_TRY}")
    if rules.keys() != given.keys():
        warn(f"{name} records the keywords {rules}, and the env here is made with {given}")


def check_shape(agent: Agent, name: str, size: int, num_actions: int) -> None:
    """Hold an agent to the spaces of an env that is wrapped, or not ours."""
    with located(f"{name} does not fit this game"):
        if agent.num_actions not in (None, num_actions):
            raise InputError(f"it has {agent.num_actions} actions, and the env {num_actions}")
        if not agent.features and agent.sizes is not None and size not in agent.sizes:
            taken = " or ".join(map(str, agent.sizes))
            raise InputError(f"it takes observations of {taken} numbers, and the env gives {size}")


def _kinds(env: Provenance) -> set[str]:
    return {wrapper.partition("(")[0] for wrapper in env["wrappers"]}


def _env_name(env: Provenance) -> str:
    return env["game"] if env["env_version"] is None else f"{env['game']}_v{env['env_version']}"


def _check_game(agent: Agent, made: Provenance, env: Provenance) -> None:
    if _env_name(made) == _env_name(env):
        return
    difference = f"it was {agent.verb} on {_env_name(made)}, not {_env_name(env)}"
    if made["env_version"] is not None or env["env_version"] is not None:
        raise InputError(difference)
    warn(f"an agent may not fit this game: {difference}")  # A subclass may be the same game.


def _check_rules(agent: Agent, name: str, made: Provenance, game: Game, transfer: bool) -> None:
    rules = game.default_rules | made["rules"]
    if rules["num_players"] != game.num_players:
        players = f"num_players={rules['num_players']}, not {game.num_players}"
        is_an_object = name == type(agent).__name__  # Then a default may have set the number.
        advice = f". Load or make one with num_players={game.num_players}" if is_an_object else ""
        raise InputError(f"it was {agent.verb} for {players}{advice}")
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
    if agent.other_rules == "doubts":
        warn(f"{name} was first trained with {differences}")
    else:
        advice = "It plays no others" if agent.other_rules == "refuses" else _TO_TRY
        raise InputError(f"it was {agent.verb} with {differences}. {advice}")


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


def _check_wrappers(agent: Agent, name: str, made: Provenance, env: Provenance) -> None:
    if made["altered"] is False or (made["wrappers"] == env["wrappers"] and made["wrappers"]):
        return
    listed = ", ".join(agent.wrapper_names or made["wrappers"]) or "no wrapper"
    if made["altered"] and not _kinds(made) <= _kinds(env):
        raise InputError(
            f"it needs the wrappers that changed its observations: {listed}. {_TO_WRAP}. {_TO_TRY}"
        )
    if made["wrappers"] != env["wrappers"] or made["env_version"] is not None:
        now = ", ".join(env["wrappers"]) or "none"
        advice = "" if _kinds(made) <= _kinds(env) else f". {_TO_WRAP}"
        doubt = f"{name} may not see what it saw in training, behind {listed}"
        warn(f"{doubt}: the env here has {now}{advice if agent.wrapper_names else ''}")
