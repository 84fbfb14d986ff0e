"""The `compare` and `exploit` commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dicegym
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
            help="The rival in all other seats, or repeat this to give one for each other seat. "
            "Default: heuristic.",
        ),
    ] = None,
    games: Games = None,
    seed: Seed = 0,
    rule: Rules = None,
    transfer: Transfer = False,
    gain: Annotated[
        float | None,
        Option(
            help="Also report how many games it takes to detect a gain of this size. "
            "Default: 0.01, or 1 in solitaire."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Tell whether one agent is better than another, with the same seeds and the same rivals."""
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
    say(f"Difference: {scale * result.difference:z.2f}{unit} [{low:z.2f}, {high:z.2f}]")
    better = result.agents[high < 0]
    say(f"{better} is better, beyond chance." if low * high > 0 else "That may be chance.")
    say(f"\n{result.games:,} games each. The interval is at 95%.")
    wanted = f"A true gain of {scale * gain:g}{unit}"
    return say(f"{wanted} is detected with 80% power by {needed:,} games each.")


def exploit(
    game: GameName,
    agent: Agent,
    steps: Annotated[
        int | None, Option(help="The responder's training steps. Default: 24,000,000.")
    ] = None,
    games: Annotated[int | None, Option(help="Games in each match. Default: 30,000.")] = None,
    seed: Annotated[int, Option(help="Decides the training and the dice.")] = 0,
    rule: Rules = None,
    transfer: Transfer = False,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Write the trained responder to a new .npz file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find what a responder can gain against an agent: a lower bound on its exploitability."""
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
    say(f"Gain against {agent}: {number(found.gain, found.gain_ci, 3)}, by {found.responder_name}")
    say("An even share gains 0, and winning every game 1. A better responder may gain more.")
    tried = ", ".join(f"{name} {gain:z.3f}" for name, gain in found.candidates.items())
    say(f"\nOn other seeds, the candidates gained: {tried}.")
    if file:
        rank = "" if found.responder is found.trained else ", which was not the best"
        say(f"{file} holds the trained responder{rank}.")
    return say(f"{found.games:,} games in each match. The interval is at 95%.")
