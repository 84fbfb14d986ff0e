"""The `match` and `tournament` commands."""

import dicegym

from . import printing
from .options import Agents, GameName, Games, Json, Record, Rules, Seed, Transfer, read_rules


def match(
    game: GameName,
    agents: Agents,
    games: Games = 10_000,
    seed: Seed = 0,
    rule: Rules = None,
    record: Record = None,
    transfer: Transfer = False,
    as_json: Json = False,
) -> None:
    """Play agents against each other, one for each seat."""
    rules = read_rules(game, rule, "features", "illegal")
    result = dicegym.match(
        game, agents, games, seed, transfer=transfer, record=record, progress=True, **rules
    )
    (printing.print_json if as_json else printing.print_match)(result.to_dict())


def tournament(
    game: GameName,
    agents: Agents,
    games: Games = 10_000,
    seed: Seed = 0,
    rule: Rules = None,
    transfer: Transfer = False,
    as_json: Json = False,
) -> None:
    """Play a round robin of two-player matches, and rate the agents."""
    rules = read_rules(game, rule, "features", "illegal")
    result = dicegym.tournament(
        game, agents, games, seed, transfer=transfer, progress=True, **rules
    )
    (printing.print_json if as_json else printing.print_tournament)(result.to_dict())
