"""What an agent needs of an env, and the check that an env meets those needs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dicegym.common.errors import FitError, InputError, located
from dicegym.common.notices import warn
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.adapters.pettingzoo_inspect import provenance_of_env
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import Provenance, WrapperEffect, wrapper_effect

OtherRules = Literal["plays", "transfers", "refuses"]
"""Whether an agent plays under other rules freely, only with `transfer=True`, or not at all."""
SOME_WRAPPERS = "wrappers that are not listed"
"""Stands for unknown wrappers in the record of an agent's training env (its `Provenance`).

Such an agent is accepted in any env that has wrappers.
"""

_TO_TRY = "To try it anyway, load it with load_agent(..., transfer=True)"
_TO_WRAP = "Give them to load_agent as wrappers=[...]"
# These wrappers of PettingZoo's change nothing for an agent that plays by the rules.
_HARMLESS = {
    "OrderEnforcingWrapper",
    "AssertOutOfBoundsWrapper",
    "TerminateIllegalWrapper",
    "aec_to_parallel_wrapper",
    "parallel_to_aec_wrapper",
}


@dataclass(frozen=True)
class Needs:
    """What an agent needs of an env. A field that is `None` asks for nothing."""

    env: Provenance | None = None
    """The env that the agent was trained or made for."""
    features: str | None = None
    """`"full"` or `"raw"` for the game's own observations, or `None` for those of the env."""
    sizes: tuple[int, ...] | None = None
    """The lengths that an observation may have."""
    num_actions: int | None = None
    other_rules: OtherRules = "transfers"
    keywords: Mapping[str, object] | None = None
    """The keyword arguments of the env that the agent was trained in."""
    observed_game: Game | None = None
    """The game that the observations must come from when the user calls `act` directly."""
    verb: str = "loaded"
    """The verb for error messages, such as "trained" in "it was trained with other rules"."""
    wrapper_names: Sequence[str] = ()
    """For error messages: the names of the agent's wrappers in its training config."""

    def with_transfer(self) -> "Needs":
        """Return the needs of an agent that the user allows to play other rules and wrappers."""
        other_rules: OtherRules = "refuses" if self.other_rules == "refuses" else "plays"
        return replace(self, other_rules=other_rules, observed_game=None)


def check_fit(needs: Needs, name: str, env: EnvDescription) -> None:
    """Refuse another game, other rules, other wrappers or other spaces than the agent needs."""
    with located(f"{name} does not fit this game"):
        if needs.env is not None:
            _check_game(needs, needs.env, env.provenance)
            if env.game is not None:
                _check_players(needs, needs.env, env.game)
                _check_rules(needs, needs.env, env.game, env.rules_vary)
            elif env.rules is not None:
                _check_keywords(needs, env.rules)
            _check_wrappers(needs, needs.env, name, env)
        elif needs.features and env.provenance["wrappers"]:
            warn(f"{name} does not say what it was trained on, and gets unwrapped observations")
        _check_spaces(needs, env)


def check_rules(needs: Needs, name: str, game: Game) -> None:
    """Check only the rules. `game` holds the rules of all envs that an env function has made."""
    if needs.env is not None:
        with located(f"{name} does not fit this game"):
            _check_rules(needs, needs.env, game, of_a_function=True)


def _env_name(env: Provenance) -> str:
    return env["game"] if env["env_version"] is None else f"{env['game']}_v{env['env_version']}"


def _check_game(needs: Needs, made: Provenance, env: Provenance) -> None:
    """Refuse another game. An agent may transfer only from one third-party env to another."""
    if _env_name(made) == _env_name(env):
        return
    difference = f"it was {needs.verb} on {_env_name(made)}, not {_env_name(env)}"
    if made["env_version"] is not None or env["env_version"] is not None:
        raise InputError(difference)
    if needs.other_rules != "plays":
        raise FitError(difference).with_advice(_TO_TRY)


def _check_players(needs: Needs, made: Provenance, game: Game) -> None:
    own = (game.default_rules | made["rules"])["num_players"]
    if own != game.num_players:
        error = InputError(f"it was {needs.verb} for num_players={own}, not {game.num_players}")
        raise error.with_advice(
            f"Load or make one with num_players={game.num_players}, or give the game "
            f"num_players={own}"
        )


def _check_rules(needs: Needs, made: Provenance, game: Game, of_a_function: bool) -> None:
    rules = game.default_rules | made["rules"]
    # All rule variations of a batch share one observation layout, but the envs that an env function
    # makes may each have their own.
    if needs.features:
        for each in game.rule_sets if of_a_function else [game]:
            _check_fields(needs, rules, each)
    if needs.other_rules == "plays":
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
    if game.variations and of_a_function:
        differences += " as in one of the several sets of rules that the env's function makes"
    elif game.variations:
        differences += f" as in rule_variations[{index}]"
    if needs.other_rules == "refuses":
        raise InputError(f"it was {needs.verb} with {differences}. It plays no other rules")
    raise FitError(f"it was {needs.verb} with {differences}").with_advice(_TO_TRY)


def _check_fields(needs: Needs, rules: Mapping[str, object], game: Game) -> None:
    """Refuse another observation layout, even with `transfer`, as the agent would misread it."""
    unlike = game.rules_unlike(rules)
    own = {key: rules[key] for key in unlike}
    if own and game.variation(0).with_rules(**own).layout("raw") != game.layout("raw"):
        differences = "; ".join(f"{key}={own[key]}, not {value}" for key, value in unlike.items())
        raise InputError(f"it was {needs.verb} with {differences}, and observes other fields")


def _comparable(rules: Mapping[str, object]) -> str:
    """Turn rules into a key. The time limit is left out, since it is not a rule of the game."""
    return json.dumps({**rules, "max_cycles": None}, sort_keys=True)


def _check_keywords(needs: Needs, keywords: Mapping[str, object]) -> None:
    """Compare the keywords that made an env whose rules dicegym does not know."""
    if needs.keywords is None or needs.other_rules == "plays":
        return
    then, now = json.loads(json.dumps([needs.keywords, keywords], default=repr))
    keys = {*then, *now} - {"render_mode"}
    values = {key: (then.get(key, "its default"), now.get(key, "the default")) for key in keys}
    unlike = sorted(f"{key}={old}, not {new}" for key, (old, new) in values.items() if old != new)
    if unlike:
        raise FitError(f"it was {needs.verb} with {'; '.join(unlike)}").with_advice(_TO_TRY)


def _check_wrappers(needs: Needs, made: Provenance, name: str, env: EnvDescription) -> None:
    then, now = _relevant(made["wrappers"]), _relevant(env.provenance["wrappers"])
    if wrapper_effect(made) is WrapperEffect.UNCHANGED or _are_alike(then, now, env):
        return
    listed, here = ", ".join(needs.wrapper_names or _classes(then)), ", ".join(_classes(now))
    if {*_classes(then)} - {*_classes(now)}:
        refusal = f"needs the wrappers that it was trained behind: {listed}"
        notice = f"plays without the wrappers that it was trained behind: {listed}"
        advice = f"{_TO_WRAP}. {_TO_TRY}"
    elif _classes(then) == _classes(now):
        refusal = notice = f"was trained behind {here} with other attributes than here"
        advice = _TO_TRY
    else:
        refusal = notice = f"was trained behind {listed or 'no wrapper'}, and the env has {here}"
        advice = _TO_TRY
    if needs.other_rules != "plays":
        raise FitError(f"it {refusal}").with_advice(advice)
    warn(f"{name} {notice}")


def _classes(labels: list[str]) -> list[str]:
    return [label.partition("(")[0] for label in labels]


def _relevant(labels: list[str]) -> list[str]:
    return [label for label in labels if label.partition("(")[0] not in _HARMLESS]


def _are_alike(then: list[str], now: list[str], env: EnvDescription) -> bool:
    """Compare wrappers. Attributes that differ in every new env, such as an id, do not count."""
    if then == [SOME_WRAPPERS]:
        return bool(now)
    if then == now or _classes(then) != _classes(now) or not env.make_env:
        return then == now
    again = _relevant(provenance_of_env(env.make_env())["wrappers"])
    labels = zip(then, now, again, strict=False)
    return all(old == new or new != next_time for old, new, next_time in labels)


def _check_spaces(needs: Needs, env: EnvDescription) -> None:
    if needs.num_actions not in (None, env.num_actions):
        raise InputError(f"it has {needs.num_actions} actions, and the env {env.num_actions}")
    if needs.features and env.game:
        size = env.game.size(needs.features)
    elif env.is_plain or needs.features:
        return  # The user may wrap a plain env later. Each call of the agent checks the size too.
    else:
        size = env.observation_size
    if needs.sizes is not None and size not in needs.sizes:
        taken = " or ".join(map(str, needs.sizes))
        raise InputError(f"it takes observations of {taken} numbers, and the env gives {size}")
