"""The `solve` and `grade` commands."""

import math
from typing import Annotated, Any

from typer import Argument, Option

import dicegym
from .options import (
    AGENT_HELP,
    GameName,
    Games,
    Json,
    Rules,
    Transfer,
    Wrappers,
    read_rules,
    read_wrappers,
)
from .printing import number, print_json, print_table, say


def solve(game: GameName, rule: Rules = None, as_json: Json = False) -> None:
    """Solve a game exactly, and keep the result in the cache."""
    solution = dicegym.solve(game, progress=True, **read_rules(game, rule))
    if as_json:
        print_json(solution.to_dict())
    elif solution.rules["num_players"] == 1:
        say(f"Best possible mean score in solitaire: {solution.value:.4f}")
    else:
        values = [(score, f"{value:+z.4f}") for score, value in solution.round_values.items()]
        print_table(["score", "value at the start of a round"], values)
        say(f"\nLargest change in the last sweep: {solution.residual:.1e}")


def grade(
    game: GameName,
    agent: Annotated[str, Argument(metavar="AGENT", help=AGENT_HELP, show_default=False)],
    games: Games = None,
    seed: Annotated[int | None, Option(help="Decides the dice. Default: 0.")] = None,
    rule: Rules = None,
    transfer: Transfer = False,
    wrapper: Wrappers = None,
    tolerance: Annotated[
        float | None,
        Option(help="About how far an exploitability may fall short. Default: 0.00001."),
    ] = None,
    upper_bound: Annotated[
        bool, Option("--upper-bound", help="Also bound an exploitability from above.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Measure the distance from perfect play: regret in solitaire, else exploitability."""
    from dicegym.arena.exploitability import TOLERANCE, ExploitabilityGrade
    from dicegym.envs.core.engine import Engine
    from dicegym.solvers.solve import solved_game

    for_wrappers = ("mask_in", "reward") if wrapper else ()
    given = read_rules(game, rule, "features", *for_wrappers)
    options = {key: given[key] for key in ("features", *for_wrappers) if key in given}
    rules = {key: given[key] for key in given if key not in for_wrappers}
    solved = solved_game(game, {key: given[key] for key in given if key not in options})
    player: Any = agent
    if wrappers := read_wrappers([agent], wrapper).get(agent):
        keywords = solved.rules | options
        player = dicegym.load_agent(agent, game, transfer=transfer, wrappers=wrappers, **keywords)
    rules |= {"tolerance": tolerance, "upper_bound": upper_bound}
    result = dicegym.grade(game, player, games, seed, transfer=transfer, progress=True, **rules)
    if as_json:
        print_json(result.to_dict())
    elif isinstance(result, ExploitabilityGrade):
        digits = max(math.floor(-math.log10(2 * (tolerance or TOLERANCE))), 1)
        say(f"Exploitability of {agent}: {result.exploitability:z.{digits}f}")
        say("That is what a best response earns, at +1 for a win and -1 for a loss.")
        if result.upper_bound is not None:
            rounded_up = math.ceil(result.upper_bound * 10**digits) / 10**digits
            say(f"No strategy earns more than {rounded_up:z.{digits}f}.")
        say(f"Largest change in the last sweep: {result.residual:.1e}")
    else:
        say(f"Regret of {agent}: {number(result.regret, result.regret_ci)} points a game")
        score = number(result.mean_score, result.mean_score_ci)
        say(f"Optimum {result.optimum:.2f}, mean score {score}")
        say(f"{result.games:,} games. Intervals are at 95%.\n")
        kinds = sorted(result.by_kind.items(), key=lambda kind: -kind[1])
        print_table(["mistake", "points a game"], [(kind, f"{cost:z.2f}") for kind, cost in kinds])
        for blunder in result.blunders:
            say(f"\n{blunder.cost:.1f} points lost by {blunder.played}, not {blunder.best}:")
            say(solved.text(Engine.at(solved, blunder.position).states[0], [agent]))
