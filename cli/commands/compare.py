"""The `compare` and `exploit` commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dicegym
from dicegym.cli.numbers import integer_option
from dicegym.cli.options import (
    AGENT_HELP,
    GameName,
    Games,
    Json,
    Rules,
    Seed,
    Transfer,
    read_match_rules,
)
from dicegym.cli.printing import number, print_json, say
from dicegym.common.errors import InputError

Agent = Annotated[str, Argument(metavar="AGENT", help=AGENT_HELP, show_default=False)]


def compare(
    game: GameName,
    agent: Agent,
    other: Annotated[
        str, Argument(metavar="OTHER", help="The agent to compare it with.", show_default=False)
    ],
    against: Annotated[
        list[str] | None,
        Option(
            metavar="AGENT",
            help="The opponent in all other seats. Repeat it to give one opponent for each seat.  "
            "[default: heuristic]",
        ),
    ] = None,
    games: Games = None,
    seed: Seed = 0,
    rule: Rules = None,
    transfer: Transfer = False,
    gain: Annotated[
        float | None,
        Option(
            help="Also say how many games it takes to detect a true difference of this size.  "
            "[default: a win share of 0.01, or 1 point in solitaire]"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Test whether one agent is better than another.

    Both agents play against the same opponents, with common random numbers. This paired test needs
    fewer games than two separate matches.

    Example: dicegym compare qwixx ippo ppo --against genetic
    """
    rules = read_match_rules(game, rule)
    rivals = against[0] if against and len(against) == 1 else against
    result = dicegym.compare(
        game, agent, other, games, seed, against=rivals, transfer=transfer, progress=True, **rules
    )
    gain = gain if gain is not None else 0.01 if result.against else 1.0
    needed = result.games_needed(gain)
    if as_json:
        return print_json(result.to_dict() | {"gain": gain, "games_needed": needed})
    rivals_named = ", ".join(result.against)
    scale, unit = (100, "%") if result.against else (1, "")
    what = f"win share against {rivals_named}" if result.against else "points in solitaire"
    for name, value in zip(result.agents, result.values, strict=True):
        say(f"{name}: {scale * value:.2f}{unit} {what}")
    low, high = (scale * bound for bound in result.difference_ci)
    points = "percentage points" if result.against else "points"
    say(f"Difference: {scale * result.difference:z.2f} [{low:z.2f}, {high:z.2f}] {points}")
    better = result.agents[high < 0]
    is_clear = low * high > 0
    say(f"{better} is significantly better." if is_clear else "The difference is not significant.")
    say(f"\n{result.games:,} games each. The interval is at 95%.")
    size = scale * gain
    wanted = f"a true difference of {size:g} {points.removesuffix('s') if size == 1 else points}"
    return say(f"Detecting {wanted} with 80% power takes {needed:,} games each.")


def exploit(
    game: GameName,
    agent: Agent,
    steps: Annotated[
        int | None, integer_option(help="The responder's training steps.  [default: 24e6]")
    ] = None,
    games: Annotated[
        int | None, integer_option(help="The number of games in each match.  [default: 30000]")
    ] = None,
    seed: Annotated[int, integer_option(help="The random seed of the training and the games.")] = 0,
    rule: Rules = None,
    transfer: Transfer = False,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Write the trained responder to a new .npz file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a best response to an agent, to bound its exploitability from below.

    The responder plays one seat, and the agent plays all the others. The shipped agents are tried
    as responders too, and the best responder is measured on held-out seeds.

    Example: dicegym exploit qwixx heuristic --steps 4e6
    """
    rules, file = read_match_rules(game, rule), save and save.expanduser()
    if file and file.exists():
        raise InputError(f"{file} exists already: give --save a new name")
    if file and (file.suffix.lower() != ".npz" or not file.parent.is_dir()):
        raise InputError(f"--save needs an .npz file in a folder that exists, not {file}")
    given = {"steps": steps, "games": games}
    sizes: dict[str, Any] = {key: size for key, size in given.items() if size is not None}
    found = dicegym.exploit(
        game, agent, seed=seed, transfer=transfer, progress=True, **sizes, **rules
    )
    if file:
        features = {key: rules[key] for key in rules if key == "features"}
        dicegym.save_agent(found.trained, file, game, **found.rules, **features)
    if as_json:
        return print_json(found.to_dict())
    gain = number(found.gain, found.gain_ci, 3)
    say(f"Gain against {agent}: {gain}, by the responder `{found.responder_name}`")
    say("The gain is 0 for an equal share of the wins, and 1 for winning every game.")
    say("A better responder may gain more.")
    tried = ", ".join(f"{name} {gain:z.3f}" for name, gain in found.candidates.items())
    say(f"\nIn the games that chose this responder, the candidates gained: {tried}.")
    if file:
        rank = "" if found.responder is found.trained else ", which was not the best"
        say(f"{file} holds the trained responder{rank}.")
    return say(f"{found.games:,} games in each match. The interval is at 95%.")
