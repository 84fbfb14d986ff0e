"""A game of Snowman Dice as plain JSON data, and back."""

from typing import Any

from dicegym.common import checks
from dicegym.common.jit import Record

from .rules import DICE, FACES, SPENT, WHOLE, WILD


def stack_of(game: Record, seat: int) -> list[str]:
    wilds = game["wilds"][seat]
    return [FACES[WILD if wilds >> level & 1 else level] for level in range(game["height"][seat])]


def loose_of(game: Record, seat: int) -> list[str]:
    return [name for face, name in enumerate(FACES) for _ in range(game["loose"][seat, face])]


def write(game: Record, players: int) -> dict[str, Any]:
    return {
        "players": [
            {
                "stack": stack_of(game, seat),
                "loose": loose_of(game, seat),
                "progress": int(game["progress"][seat]),
                "points": int(game["score"][seat]),
                "fetching": bool(game["fetching"][seat]),
            }
            for seat in range(players)
        ],
        "tick": int(game["steps"]),
    }


def read(game: Record, rules: dict[str, Any], given: object) -> None:
    position = checks.fields("the position", given, {"players": None, "tick": 0})
    players = checks.items("players, one for each seat,", position["players"], rules["num_players"])
    for seat, player in enumerate(players):
        _read_player(game, seat, rules, player)
    tick = checks.integer("tick", position["tick"], 0)
    if tick >= rules["max_cycles"]:
        raise ValueError(f"the position is of a finished game: tick {tick} has reached max_cycles")
    game["steps"] = tick


def _read_player(game: Record, seat: int, rules: dict[str, Any], given: object) -> None:
    name = f"players[{seat}]"
    defaults: dict[str, Any] = {
        "stack": [],
        "loose": None,
        "progress": 0,
        "points": 0,
        "fetching": False,
    }
    player = checks.fields(name, given, defaults)
    stack = checks.items(f"{name}.stack", player["stack"])
    loose = checks.items(f"{name}.loose", player["loose"])
    if len(stack) > WHOLE:
        raise ValueError(f"{name}.stack has {len(stack)} dice, but a snowman has {WHOLE}")
    if len(stack) + len(loose) != DICE:
        raise ValueError(f"{name} has {len(stack) + len(loose)} dice, but a player has {DICE}")
    game["height"][seat] = len(stack)
    for level, face in enumerate(stack):
        piece = checks.choice(f"{name}.stack[{level}]", face, (FACES[level], "wild"))
        game["wilds"][seat] |= (piece == "wild") << level
    game["loose"][seat] = 0
    for face in loose:
        game["loose"][seat, FACES.index(checks.choice(f"a die in {name}.loose", face, FACES))] += 1

    progress = checks.integer(f"{name}.progress", player["progress"], 0, rules["distance"] - 1)
    if progress and len(stack) < WHOLE:
        raise ValueError(f"{name} has progress, but no whole snowman to push")
    points = checks.integer(f"{name}.points", player["points"], 0)
    if points >= rules["points_to_win"]:
        raise ValueError(f"the position is of a finished game: {name} has {points} points")
    fetching = checks.flag(f"{name}.fetching", player["fetching"])
    if fetching and not game["loose"][seat, SPENT]:
        raise ValueError(f"{name} is fetching, but has no spent die to fetch")
    game["progress"][seat], game["score"][seat], game["fetching"][seat] = progress, points, fetching
