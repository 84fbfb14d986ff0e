"""Start states: states that episodes start from, in place of the game's opening."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.envs.core.game import Game
from dicegym.envs.core.kernels import PLAYING, StartPool
from dicegym.envs.core.positions import Position, read_position
from dicegym.envs.search.states import States, new_records, record_at
from .engine import Engine

StartStates: TypeAlias = States | Sequence[Position | States]
"""What users give as `start_states`."""


def set_start_states(engines: Sequence[Engine], given: StartStates | None) -> None:
    """Give a user's `start_states` to all `engines`. If any engine refuses them, none changes."""
    if not engines and given is not None:
        raise InputError("start_states needs one of dicegym's games")
    # Engines with the same rules share a pool, since many single envs may stand behind one VecEnv.
    keys = [tuple(game.rules_key for game in _variations(each.game)) for each in engines]
    games = {key: engine.game for key, engine in zip(keys, engines, strict=True)}
    pools = {key: make_start_pool(game, given) for key, game in games.items()}
    for key, engine in zip(keys, engines, strict=True):
        with engine.lock:
            engine.start_pool = pools[key]


def make_start_pool(game: Game, given: StartStates | None) -> StartPool | None:
    """Check a user's `start_states`, and copy them into a pool for a batch of `game`.

    Under `rule_variations`, a position is used for every game, and must be valid under every set
    of rules. A simulator's states are used only for the games that have that simulator's rules.
    """
    if given is None:
        return None
    if isinstance(given, States):
        entries: dict[str, object] = {"start_states": given}
    elif checks.is_list(given):
        entries = {f"start_states[{index}]": entry for index, entry in enumerate(given)}
    else:
        raise invalid_value("start_states", given, "a simulator's states or a list of positions")

    rule_sets = game.rule_sets
    parts: dict[str, list[Array]] = {rule_set.rules_key: [] for rule_set in rule_sets}
    for name, entry in entries.items():
        with located(name):
            for rule_set, records in _records_by_rule_set(entry, rule_sets):
                parts[rule_set.rules_key].append(records.view(np.uint8))

    ranges, first = {}, 0
    for rule_set in rule_sets:
        count = sum(map(len, parts[rule_set.rules_key])) // game.state_dtype.itemsize
        if not count and len(rule_sets) > 1:
            raise InputError(
                f"start_states has no state for the games with the rules "
                f"{rule_set.changed_rules() or 'of the default game'}: add the states of a "
                "simulator with those rules, or give positions"
            )
        if not count:
            raise InputError("start_states is empty: give None to start from the game's opening")
        ranges[rule_set.rules_key], first = (first, count), first + count

    joined = np.concatenate([part for listed in parts.values() for part in listed])
    records, opening = joined.view(game.state_dtype), new_records(game, 1)
    for field in game.history_fields:  # States that are equal must lead to equal episodes.
        records[field] = opening[field]
    by_variation = [ranges[variation.rules_key] for variation in _variations(game)]
    return StartPool(records, np.array(by_variation, np.int64))


def _variations(game: Game) -> Sequence[Game]:
    return game.variations or [game]


def _records_by_rule_set(entry: object, rule_sets: list[Game]) -> list[tuple[Game, Array]]:
    """Convert one position or one `States` to records, for each set of rules that uses it."""
    if not isinstance(entry, States):
        position = read_position(entry)
        return [
            (rule_set, _position_under(rule_set, position, rule_sets)) for rule_set in rule_sets
        ]
    source, records = entry._game, entry._records
    if source.spec != rule_sets[0].spec:
        raise InputError(f"these are states of {source.spec.id}, not of {rule_sets[0].spec.id}")
    matching = [rule_set for rule_set in rule_sets if not source.rules_unlike(rule_set.rules)]
    if not matching:
        raise InputError(
            "these states have other rules than the games that are to start from them: "
            f"{source.rules_unlike(rule_sets[0].rules)}. Make the simulator with the same rules"
        )
    time_limit = min(rule_set.rules_record["max_cycles"] for rule_set in matching)
    if (finished := (records["status"] != PLAYING) | (records["steps"] >= time_limit)).any():
        raise InputError(
            f"state {finished.argmax()} is of a finished game, or has reached max_cycles. "
            "states[~(states.terminated | states.truncated)] leaves out the finished games"
        )
    return [(rule_set, records) for rule_set in matching]


def _position_under(rule_set: Game, position: dict[str, object], rule_sets: list[Game]) -> Array:
    if len(rule_sets) == 1:
        return record_at(rule_set, position)
    with located(f"under the rules {rule_set.changed_rules() or 'of the default game'}"):
        return record_at(rule_set, position)
