"""Results as text for people."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_WIDTH_OF_A_PIPE = 200


def plain(text: str) -> str:
    """Names come from users and from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def print_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(Text(plain(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(str(cell))) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=_WIDTH_OF_A_PIPE)).print(table)


def percent(figures: dict[str, Any], name: str) -> str:
    low, high = figures[f"{name}_ci"]
    return f"{figures[name]:.1%} [{100 * low:.1f}, {100 * high:.1f}]"


def number(figures: dict[str, Any], name: str, digits: int = 2) -> str:
    low, high = figures[f"{name}_ci"]
    return f"{figures[name]:z.{digits}f} [{low:z.{digits}f}, {high:z.{digits}f}]"


def print_match(result: dict[str, Any]) -> None:
    agents = result["agents"]
    if len(agents) == 1:
        print_table(["agent", "mean score"], [(agents[0]["name"], number(agents[0], "mean_score"))])
    else:
        print_table(
            ["agent", "outright wins", "win share", "mean score"],
            [
                (
                    a["name"],
                    percent(a, "win_rate"),
                    percent(a, "win_share"),
                    number(a, "mean_score"),
                )
                for a in agents
            ],
        )
    cut = f", {result['truncated']:,} cut off and counted as ties" if result["truncated"] else ""
    say(f"\n{result['games']:,} games{cut}. Intervals are at 95%.")


def print_tournament(result: dict[str, Any]) -> None:
    agents, shares = result["agents"], result["win_shares"]
    order = sorted(range(len(agents)), key=lambda i: -agents[i]["rating"])
    print_table(
        ["agent", "Elo", *(f"vs {agents[j]['name']}" for j in order)],
        [
            [
                agents[i]["name"],
                number(agents[i], "rating", 0),
                *("" if i == j else f"{shares[i][j]:.1%}" for j in order),
            ]
            for i in order
        ],
    )
    say(f"\nWin shares over {result['games']:,} games for each pair. Intervals are at 95%.")


def print_solution(solution: dict[str, Any]) -> None:
    if "value" in solution:
        say(f"Best possible mean score in solitaire: {solution['value']:.4f}")
        return
    values = [(score, f"{value:+z.4f}") for score, value in solution["round_values"].items()]
    print_table(["score", "value at the start of a round"], values)
    say(f"\nLargest change in the last sweep: {solution['residual']:.1e}")


def print_grade(grade: dict[str, Any], rules: dict[str, Any]) -> None:
    if "exploitability" in grade:
        say(f"Exploitability of {grade['agent']}: {grade['exploitability']:z.4f}")
        say("That is what a best response earns, at +1 for a win and -1 for a loss.")
        say(f"Largest change in the last sweep: {grade['residual']:.1e}")
        return
    from dicegym.envs.core.config import make_game
    from dicegym.envs.core.engine import Engine

    say(f"Regret of {grade['agent']}: {number(grade, 'regret')} points a game")
    say(f"Optimum {grade['optimum']:.2f}, mean score {number(grade, 'mean_score')}")
    say(f"{grade['games']:,} games. Intervals are at 95%.\n")
    kinds = sorted(grade["by_kind"].items(), key=lambda kind: -kind[1])
    print_table(["mistake", "points a game"], [(kind, f"{cost:z.2f}") for kind, cost in kinds])
    game = make_game("qwixx", **{**rules, "num_players": 1})
    for blunder in grade["blunders"]:
        say(f"\n{blunder['cost']:.1f} points lost by {blunder['played']}, not {blunder['best']}:")
        say(game.text(Engine.at(game, blunder["position"]).states[0], [grade["agent"]]))
