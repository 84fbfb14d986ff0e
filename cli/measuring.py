"""The commands that measure agents, and `list`."""

from typing import Annotated

from typer import Argument

import dicegym

from . import printing
from .options import (
    AGENT_HELP,
    Agents,
    GameName,
    Games,
    Json,
    Record,
    Rules,
    Seed,
    Transfer,
    read_rules,
)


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


def list_all(as_json: Json = False) -> None:
    """List the envs, the built-in agents, the training presets and the benchmark suites."""
    from ..agents.loading import BUILT_IN
    from ..registration import GYMNASIUM_IDS, PETTINGZOO_IDS
    from ..train.config import presets
    from ..train.suite import suites

    envs = {"gymnasium": list(GYMNASIUM_IDS), "pettingzoo": list(PETTINGZOO_IDS)}
    if as_json:
        agents = {game: list(names) for game, names in BUILT_IN.items()}
        files = {"presets": list(presets()), "suites": list(suites())}
        printing.print_json({"envs": envs, "agents": agents, **files})
        return
    printing.print_table(["env", "library"], [(i, lib) for lib, ids in envs.items() for i in ids])
    printing.say()
    printing.print_table(
        ["agent", "game", "what it is"],
        [
            (n, game, agent.summary)
            for game, names in BUILT_IN.items()
            for n, agent in names.items()
        ],
    )
    for kind, known in (("preset", presets()), ("suite", suites())):
        printing.say()
        rows = [(name, path.read_text("utf-8").splitlines()[0][2:]) for name, path in known.items()]
        printing.print_table([kind, "what it is"], rows)
