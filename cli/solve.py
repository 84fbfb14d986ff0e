"""The `solve` and `grade` commands."""

from typing import Annotated

from typer import Argument

import dicegym

from . import printing
from .options import AGENT_HELP, GameName, Games, Json, Rules, Seed, Transfer, read_rules


def solve(game: GameName, rule: Rules = None, as_json: Json = False) -> None:
    """Solve solitaire Qwixx or two-player Snowman, and keep the result in the cache."""
    solution = dicegym.solve(game, progress=True, **read_rules(game, rule))
    (printing.print_json if as_json else printing.print_solution)(solution.to_dict())


def grade(
    game: GameName,
    agent: Annotated[str, Argument(metavar="AGENT", help=AGENT_HELP, show_default=False)],
    games: Games = 10_000,
    seed: Seed = 0,
    rule: Rules = None,
    transfer: Transfer = False,
    as_json: Json = False,
) -> None:
    """Measure the distance from perfect play: regret in Qwixx, exploitability in Snowman."""
    rules = read_rules(game, rule, "features")
    result = dicegym.grade(game, agent, games, seed, transfer=transfer, progress=True, **rules)
    if as_json:
        printing.print_json(result.to_dict())
    else:
        printing.print_grade(result.to_dict(), {k: v for k, v in rules.items() if k != "features"})
