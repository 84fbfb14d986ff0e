"""`rule_variations`: rules that differ between the games of one batch."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import import_object
from dicegym.common.text import interpret
from dicegym.envs.kwargs import EnvOptions, RuleVariations
from .game import Game


def list_variations(given: RuleVariations, num_games: int) -> list[dict[str, Any]]:
    """List the rule changes of each variation. If `given` is a function, call it for each game."""
    listed: object = given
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
            "some entries unplayed: give at least one game for each entry"
        )
    return [checks.mapping(f"rule_variations[{i}]", each) for i, each in enumerate(listed)]


def vary(game: Game, given: RuleVariations, num_games: int) -> Game:
    """Return the `Game` in which env i applies variation `i % len` to the rules of `game`."""
    by_changes: dict[str, Game] = {}
    by_rules: dict[str, Game] = {}
    variations: list[Game] = []
    for index, changes in enumerate(list_variations(given, num_games)):
        if (key := repr(interpret(changes))) not in by_changes:
            with located(f"rule_variations[{index}]"):
                variation = _with_changes(game, changes)
                check_same_spaces(variation, (variations or [variation])[0], "rule_variations[0]")
            by_changes[key] = by_rules.setdefault(variation.rules_key, variation)
        variations.append(by_changes[key])
    return Game.in_turn(variations)


def _with_changes(game: Game, changes: Mapping[str, object]) -> Game:
    """Apply `changes` to the rules. A `variant` in them replaces the variant of `game`."""
    if option := next((key for key in changes if key in EnvOptions.__annotations__), None):
        raise InputError(f"{option} is not a rule: give it once, for all games")
    replaced = game.set_by_variant if "variant" in changes else ()
    return game.with_rules(**_defaults(game, replaced) | game.expand(changes))


def _defaults(game: Game, names: Iterable[str]) -> dict[str, Any]:
    return {name: game.default_rules[name] for name in names}


def overrides(game: Game, changes: Mapping[str, object]) -> dict[str, Any]:
    """Return the keywords that override a run's rules, to evaluate the run under `changes`.

    A run does not store the name of a shorthand variant, but the rules that the name stands for. If
    the run changed no other rules, a `variant` in `changes` resets these rules. Otherwise we cannot
    tell whether they came from the old variant, or were set by the user and should stay, and so
    this raises an error.
    """
    kept = _of_the_old_variant(game, changes)
    if len(kept) > 1 or (kept and not {*game.changed_rules()} <= {*kept, "observe_rules"}):
        listed = ", ".join(f"{name}={game.rules[name]!r}" for name in kept)
        raise InputError(
            f"it is unclear whether variant={changes['variant']!r} is to replace {listed}: "
            f"give {' and '.join(kept)} explicitly, together with the variant"
        )
    return _defaults(game, kept) | game.expand(changes)


def _of_the_old_variant(game: Game, changes: Mapping[str, object]) -> list[str]:
    """List the rules that the old variant of `game` may have set, and that `changes` leaves out."""
    if "variant" not in changes:
        return []
    expanded = game.expand(changes)
    shorthand = (game.expand({"variant": name}).items() for name in game.variants)
    names = [name for each in shorthand for name, value in each if game.rules[name] == value]
    if str(changes["variant"]).lower() == game.default_rules["variant"]:
        names += [name for name in game.changed_rules() if name in game.position_rules]
    return [name for name in dict.fromkeys(names) if name not in expanded]


def check_same_spaces(game: Game, other: Game, name_of_other: str) -> None:
    if _shape(game) == _shape(other):
        return
    unlike = game.rules_unlike(other.rules)
    # Of the rules that differ, name only those that change the spaces.
    causes = {key: value for key, value in unlike.items() if _changes_spaces(other, key, value)}
    listed = "; ".join(f"{k}={v!r}, not {other.rules[k]!r}" for k, v in (causes or unlike).items())
    raise InputError(
        f"its observations have other fields than those of {name_of_other}, as it has {listed}. "
        "All games of a batch share one observation space"
    )


def _shape(game: Game) -> tuple[object, ...]:
    return game.num_players, game.layout("full"), game.state_dtype


def _changes_spaces(game: Game, rule: str, value: object) -> bool:
    try:
        return _shape(game.with_rules(**{rule: value})) != _shape(game)
    except InputError:  # This value is valid only together with another rule.
        return False


def variations_label(given: str | list[dict[str, Any]], num_games: object) -> str:
    """Return a short label that tells a config's variations apart from other variations."""
    if isinstance(given, str):
        return f"{given} in {num_games} games"
    digest = hashlib.sha256(json.dumps(given, sort_keys=True, default=repr).encode()).hexdigest()
    return f"{len(given)} listed, digest {digest[:8]}"
