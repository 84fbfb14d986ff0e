"""`rule_variations`: rules that differ between the games of one batch."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import import_object
from dicegym.common.notices import warn
from dicegym.envs.kwargs import EnvOptions, RuleVariations
from .game import Game


def list_variations(given: RuleVariations, num_games: int) -> list[dict[str, Any]]:
    """The mappings that `num_games` games take turns at. A function gives one for each game."""
    listed: Any = given
    if isinstance(given, str):
        with located("rule_variations"):
            listed = import_object(given)
    if callable(listed):
        listed = [listed(index) for index in range(num_games)]
    if not checks.is_list(listed) or not len(listed):
        wanted = "a list of one or more mappings, or a function(index), or its import path"
        raise invalid_value("rule_variations", listed, wanted)
    if len(listed) > num_games:
        raise InputError(
            f"rule_variations has {len(listed):,} entries, and {num_games:,} games would leave "
            "some unplayed: give at least one game for each"
        )
    return [checks.mapping(f"rule_variations[{i}]", each) for i, each in enumerate(listed)]


def vary(
    game: Game, given: RuleVariations, num_games: int, keywords: Mapping[str, Any] | None = None
) -> Game:
    """The game in which env `i` has variation `i % len` on top of the rules of `game`.

    `keywords` are those that made `game`, if they are known. They tell a variant, which another
    replaces, from the rules that it stands for, which stay.
    """
    made: dict[str, Game] = {}
    variations: list[Game] = []
    kept: dict[str, Any] = {}
    for index, changes in enumerate(list_variations(given, num_games)):
        with located(f"rule_variations[{index}]"):
            if option := next((key for key in changes if key in EnvOptions.__annotations__), None):
                raise InputError(f"{option} is not a rule: give it once, for all games")
            if keywords is not None and "variant" in changes:
                variation = type(game)(game.spec, **{**keywords, **changes})
            else:
                variation = game.with_rules(**changes)
                kept |= _kept_shorthand(game, changes)
            variations.append(made.setdefault(variation.rules_key, variation))
            check_same_spaces(variation, variations[0], "rule_variations[0]")
    _warn_of_kept(kept)
    return Game.in_turn(variations)


def overrides(game: Game, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What to lay over a run's rules to test it under `changes`.

    Those rules have a variant spelled out. If that is all they are, a new variant replaces it.
    """
    kept = _kept_shorthand(game, changes)
    if len(kept) == 1 and {*game.changed_rules()} <= {*kept, "observe_rules"}:
        return {name: game.default_rules[name] for name in kept} | game.expand(changes)
    _warn_of_kept(kept)
    return game.expand(changes)


def _kept_shorthand(game: Game, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The rules of `game` that a variant stands for, and that a variant in `changes` leaves."""
    if "variant" not in changes:
        return {}
    replaced = game.expand(changes)
    shorthand = (game.expand({"variant": name}).items() for name in game.variants)
    return {k: v for each in shorthand for k, v in each if k not in replaced and game.rules[k] == v}


def _warn_of_kept(kept: Mapping[str, Any]) -> None:
    if kept:
        listed = ", ".join(f"{name}={value!r}" for name, value in kept.items())
        warn(f"the new variant is played with {listed} too: state that rule beside it to change it")


def check_same_spaces(game: Game, other: Game, name_of_other: str) -> None:
    if _shape(game) == _shape(other):
        return
    unlike = game.rules_unlike(other.rules)
    # Of the rules that differ, those that are to blame.
    causes = {key: value for key, value in unlike.items() if _changes_spaces(other, key, value)}
    listed = "; ".join(f"{k}={v!r}, not {other.rules[k]!r}" for k, v in (causes or unlike).items())
    raise InputError(
        f"its observations have other fields than those of {name_of_other}, as it has {listed}. "
        "All games of a batch share one observation space"
    )


def _shape(game: Game) -> tuple[Any, ...]:
    return game.num_players, game.layout("full"), game.state_dtype


def _changes_spaces(game: Game, rule: str, value: Any) -> bool:
    try:
        return _shape(game.with_rules(**{rule: value})) != _shape(game)
    except InputError:  # It is valid only together with another rule.
        return False


def variations_label(given: str | list[dict[str, Any]], num_games: object) -> str:
    """A few words that tell a config's variations from others."""
    if isinstance(given, str):
        return f"{given} in {num_games} games"
    digest = hashlib.sha256(json.dumps(given, sort_keys=True, default=repr).encode()).hexdigest()
    return f"{len(given)} listed, digest {digest[:8]}"
