"""The `solve` and `grade` commands."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import dicegym
from dicegym.cli.numbers import integer_option
from dicegym.cli.options import (
    AGENT_HELP,
    GameName,
    Json,
    Rules,
    Transfer,
    Wrappers,
    read_match_rules,
    read_rules,
    read_wrappers,
)
from dicegym.cli.printing import number, percent, print_json, print_table, say

if TYPE_CHECKING:
    from dicegym.arena.grades.estimate import EstimatedGrade
    from dicegym.arena.grades.exploitability import ExploitabilityGrade
    from dicegym.arena.grades.mistakes import Blunder
    from dicegym.arena.grades.regret import RegretGrade
    from dicegym.envs.core.game import Game
    from dicegym.solvers.grading import ExploitedMove


def solve(game: GameName, rule: Rules = None, as_json: Json = False) -> None:
    """Solve a game exactly, and print its value.

    Solitaire Qwixx takes seconds, and two-player Snowman takes minutes. The solution is cached for
    later commands, in the folder that DICEGYM_CACHE names or else in your user's cache folder.

    Example: dicegym solve qwixx
    """
    solution = dicegym.solve(game, progress=True, **read_rules(game, rule))
    if as_json:
        print_json(solution.to_dict())
    elif solution.rules["num_players"] == 1:
        say(f"Best possible mean score in solitaire: {solution.value:.4f}")
    else:
        values = [(score, f"{value:+z.4f}") for score, value in solution.round_values.items()]
        print_table(["score", "value at the start of a round"], values)
        say("\nA value is the first player's expected reward, at +1 for a win and -1 for a loss.")
        say(f"Residual of the value iteration: {solution.residual:.1e}")


def grade(
    game: GameName,
    agent: Annotated[str, Argument(metavar="AGENT", help=AGENT_HELP, show_default=False)],
    games: Annotated[
        int | None,
        integer_option(help="The number of games.  [default: 10000, or 1000 for an estimate]"),
    ] = None,
    seed: Annotated[
        int | None, integer_option(help="The random seed of the games.  [default: 0]")
    ] = None,
    rule: Rules = None,
    transfer: Transfer = False,
    wrapper: Wrappers = None,
    tolerance: Annotated[
        float | None,
        Option(
            help="The accuracy of an exploitability. A larger value is faster.  [default: 1e-5]"
        ),
    ] = None,
    upper_bound: Annotated[
        bool, Option("--upper-bound", help="Also compute an upper bound on the exploitability.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Break the exploitability down by the kind of mistake.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Measure how far an agent is from perfect play.

    In solitaire Qwixx, the grade is the regret: the expected points that the agent's moves lose in
    a game. In two-player Snowman, it is the exact exploitability. In multiplayer Qwixx, it is an
    estimate of the win share that the agent's moves lose. A run is graded under the rules that it
    was trained with, unless you give --rule.

    Example: dicegym grade qwixx heuristic
    """
    from dicegym.arena.grades.estimate import EstimatedGrade
    from dicegym.arena.grades.exploitability import ExploitabilityGrade
    from dicegym.arena.grades.grade import graded_game
    from dicegym.arena.matches.plan import rules_in
    from dicegym.solvers.grading import TOLERANCE

    for_wrappers = ("mask_in", "reward") if wrapper else ()
    given = read_match_rules(game, rule, *for_wrappers)
    options = {key: given[key] for key in ("features", *for_wrappers) if key in given}
    rules = {key: given[key] for key in given if key not in for_wrappers}
    game_rules = {key: value for key, value in rules_in(given).items() if key not in options}
    graded = graded_game(game, game_rules, agent, transfer)
    player: object = agent
    if wrappers := read_wrappers([agent], wrapper).get(agent):
        keywords, rules = graded.rules | options, rules | graded.rules
        player = dicegym.load_agent(agent, game, transfer=transfer, wrappers=wrappers, **keywords)
    rules |= {"tolerance": tolerance, "upper_bound": upper_bound, "explain": explain}
    result = dicegym.grade(game, player, games, seed, transfer=transfer, progress=True, **rules)
    changed = "".join(f", {key}={value}" for key, value in graded.changed_rules().items())
    players = f"a {result.num_players}-player game" if result.num_players > 1 else "solitaire"
    in_game = f" in {players}{changed}"
    if as_json:
        print_json(result.to_dict())
    elif isinstance(result, ExploitabilityGrade):
        digits = max(math.floor(-math.log10(2 * (tolerance or TOLERANCE))), 1)
        say(f"Exploitability of {agent}{in_game}: {result.exploitability:z.{digits}f}")
        say("That is the expected reward of a best response, at +1 for a win and -1 for a loss.")
        if result.upper_bound is not None:
            rounded_up = math.ceil(result.upper_bound * 10**digits) / 10**digits
            say(f"No strategy earns more than {rounded_up:z.{digits}f}.")
        say(f"Residual of the value iteration: {result.residual:.1e}")
        _print_explanation(result, graded)
    elif isinstance(result, EstimatedGrade):
        lost = percent(result.share_lost, result.share_lost_ci)
        say(f"Win share that {agent} gives away{in_game}: {lost}")
        say(f"That is an estimate from the action values of its opponent, {result.estimated_by}.")
        won = percent(result.win_share, result.win_share_ci)
        say(f"Its win share was {won}, and an equal share is {1 / result.num_players:.1%}.")
        _print_mistakes(result, graded, "win share", lambda cost: f"{cost:z.2%}")
    else:
        say(f"Regret of {agent}{in_game}: {number(result.regret, result.regret_ci)} points a game")
        score = number(result.mean_score, result.mean_score_ci)
        say(f"Optimum {result.optimum:.2f}, mean score {score}")
        _print_mistakes(result, graded, "points", lambda cost: f"{cost:z.2f}")


def _print_mistakes(
    result: "RegretGrade | EstimatedGrade",
    game: "Game",
    unit: str,
    format_cost: Callable[[float], str],
) -> None:
    say(f"{result.games:,} games. Intervals are at 95%.\n")
    _print_kinds(result.by_kind, f"{unit} a game", format_cost)
    for blunder in result.blunders:
        cost = format_cost(blunder.cost)
        say(f"\nIt played {blunder.played} instead of {blunder.best}, and lost {cost} {unit}:")
        _print_position(blunder, result.agent, game)


def _print_explanation(result: "ExploitabilityGrade", game: "Game") -> None:
    if result.by_kind is None or result.explained_ci is None or result.blunders is None:
        return
    format_cost = "{:z.4f}".format
    total, low, high = map(format_cost, (sum(result.by_kind.values()), *result.explained_ci))
    say(f"\nIn {result.games:,} games against that response, its moves cost {total} a game.")
    say(f"The 95% interval is [{low}, {high}].\n")
    _print_kinds(result.by_kind, "cost a game", format_cost)
    for move in result.blunders:
        say(f"\nIn positions like this it {move.kind}, for {move.situation_cost:.4f} a game.")
        say(
            f"It plays {move.played} {move.probability:.1%} of the time, and the equilibrium "
            f"{move.equilibrium_probability:.1%}."
        )
        say(f"Against {move.reply}, that costs {move.cost:.4f}. Better is {move.best}:")
        _print_position(move, result.agent, game)


def _print_kinds(
    by_kind: dict[str, float], heading: str, format_cost: Callable[[float], str]
) -> None:
    kinds = sorted(by_kind.items(), key=lambda kind: -kind[1])
    print_table(["mistake", heading], [(kind, format_cost(cost)) for kind, cost in kinds])


def _print_position(blunder: "Blunder | ExploitedMove", agent: str, game: "Game") -> None:
    from dicegym.envs.stepping.engine import Engine

    names = [f"seat {seat}" for seat in range(game.num_players)]
    names[blunder.seat] = agent
    say(game.text(Engine.at(game, blunder.position).states[0], names))
