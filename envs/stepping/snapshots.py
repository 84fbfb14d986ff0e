"""Snapshots: copies of games in play, which an env or a batch can go back to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.core.game import Game, Script


class AECTurn(NamedTuple):
    """How far an AEC env has come in asking its players for the next step's actions."""

    actions: Array
    """The actions chosen so far, which the other players cannot see yet."""
    seats_to_ask: Sequence[int]
    illegal_agents: frozenset[str]
    agent_selection: str
    rewards: dict[str, float]
    cumulative_rewards: dict[str, float]


@dataclass(frozen=True)
class Snapshot:
    """A copy of running games, for `restore`. To save a game in a file, use its position."""

    rules: Mapping[str, object]
    states: Array
    """The bytes of the games' states."""
    script: Script = ()
    turn: AECTurn | None = None
    """Only an AEC env sets this."""
    unpaid: Array | None = None
    """The reward that a Gymnasium env's learner has earned, but that no step has returned yet."""
    over: bool = False
    """Whether a Gymnasium env has told its learner that the game is over."""
    variations: tuple[Mapping[str, object], ...] = ()
    """The rules of each variation, if the batch has `rule_variations`."""
    seat: int = 0
    """The seat of a Gymnasium env's learner."""


def saved_states(snapshot: object, game: Game, num_games: int) -> Array:
    """Check that a user's snapshot fits a batch, and return its states as rows of bytes.

    The result has a row for each game of the batch, or a single row for all games.
    """
    if not isinstance(snapshot, Snapshot):
        raise invalid_value("snapshot", snapshot, "what snapshot() returned")
    saved_rules = snapshot.variations or (snapshot.rules,)
    periods = len(saved_rules), len(game.variations) or 1
    for i in range(min(math.lcm(*periods), num_games)):
        rules = {**game.default_rules, **saved_rules[i % len(saved_rules)]}
        if rules != game.variation(i).rules:
            which = f" than game {i}" if max(periods) > 1 else ""
            raise InputError(f"the snapshot is of a game with other rules{which}: {rules}")
    saved = snapshot.states.reshape(-1, game.state_dtype.itemsize)
    if len(saved) not in (1, num_games):
        raise InputError(f"a snapshot of {len(saved)} games does not fit a batch of {num_games}")
    return saved
