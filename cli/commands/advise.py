"""The `advise` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from dicegym.cli.numbers import integer_option
from dicegym.cli.options import GameName, Json, Rules, read_rules
from dicegym.cli.printing import print_json, print_table, say

_LABELS = {"exact": "Exact values", "estimate": "Estimates, not exact", "none": "No values"}


def advise(
    game: GameName,
    file: Annotated[
        Path,
        Argument(
            metavar="POSITION_FILE",
            help="A position as JSON or YAML, such as `env.position()` returns.",
            show_default=False,
        ),
    ],
    seat: Annotated[
        int | None,
        integer_option(
            help="The seat to advise, counted from 0.  [default: the active player, or else 0]"
        ),
    ] = None,
    rule: Rules = None,
    as_json: Json = False,
) -> None:
    """Rank the legal moves of a position.

    The values are exact in a solved game, and are estimates otherwise.

    Example: dicegym advise qwixx position.json
    """
    from dicegym.arena.grades import advice

    engine = advice.open_position(game, str(file), read_rules(game, rule))
    result = advice.advise(engine, seat)
    if as_json:
        print_json(result.to_dict())
        return
    names = [f"seat {number}" for number in range(engine.num_players)]
    say(f"{engine.game.text(engine.states[0], names)}\n")
    columns = {f"move of {names[result.seat]}": [move.description for move in result.moves]}
    if result.kind != "none":
        heading = "exact value" if result.kind == "exact" else "estimate"
        columns[heading] = [f"{move.value:z.4f}" for move in result.moves]
    columns[f"{result.agent} plays"] = [
        f"{move.probability:.1%}" if move.probability else "" for move in result.moves
    ]
    print_table(list(columns), zip(*columns.values(), strict=True))
    say(f"\n{_LABELS[result.kind]}: {result.meaning}.")
    if result.kind == "none":
        say(f"The first move is {result.agent}'s choice, and the others are not ranked.")
