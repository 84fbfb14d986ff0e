"""Converts between a Snowman Dice state and its *position*, which is plain JSON data.

docs/games/snowman.md describes the format. Positions come from users, so `read` validates them.
"""

from functools import cache
from typing import Any

from dicegym.common import checks
from dicegym.common.compiled.jit import Record
from dicegym.common.errors import InputError
from dicegym.envs.core.game import FinishedGameError
from .rules import DICE, FACES, SPENT, WHOLE, WILD


def stack_of(state: Record, seat: int) -> list[str]:
    """Return the names of a player's stacked faces, from the bottom up."""
    wilds, height = state["wilds"].item(seat), state["height"].item(seat)
    return [FACES[WILD if (wilds >> level) & 1 else level] for level in range(height)]


def loose_of(state: Record, seat: int) -> list[str]:
    """Return the names of a player's loose faces, in the order in which rerolls number them."""
    return [*_sorted_faces(state["loose"][seat].tobytes())]


@cache
def _sorted_faces(counts: bytes) -> tuple[str, ...]:
    return tuple(name for name, count in zip(FACES, counts, strict=False) for _ in range(count))


def write(state: Record, players: int) -> dict[str, Any]:
    """Return the position of a state."""
    progress, points, fetching = state["progress"], state["score"], state["fetching"]
    return {
        "players": [
            {
                "stack": stack_of(state, seat),
                "loose": loose_of(state, seat),
                "progress": progress.item(seat),
                "points": points.item(seat),
                "fetching": bool(fetching.item(seat)),
            }
            for seat in range(players)
        ],
        "tick": int(state["steps"]),
    }


def read(state: Record, rules: dict[str, Any], given: object) -> None:
    """Validate a position, and write it into the state of a newly started game.

    Raises:
        FinishedGameError: The position is valid, but a player has won.
        InputError: The position is invalid, or has reached the time limit.
    """
    position = checks.fields("the position", given, {"players": None, "tick": 0})
    players = checks.items("players, one for each seat,", position["players"], rules["num_players"])
    for seat, player in enumerate(players):
        _read_player(state, seat, rules, player)
    scores = state["score"][: len(players)].tolist()
    for seat, points in enumerate(scores):
        if points >= rules["points_to_win"]:
            message = f"the position is of a finished game: players[{seat}] has {points} points"
            raise FinishedGameError(message, scores)
    tick = checks.integer("tick", position["tick"], 0)
    if tick >= rules["max_cycles"]:
        raise InputError(f"the position is of a finished game: tick {tick} has reached max_cycles")
    state["steps"] = tick


def _read_player(state: Record, seat: int, rules: dict[str, Any], given: object) -> None:
    name = f"players[{seat}]"
    defaults: dict[str, object] = {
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
        raise InputError(f"{name}.stack has {len(stack)} dice, but a snowman has {WHOLE}")
    if len(stack) + len(loose) != DICE:
        raise InputError(f"{name} has {len(stack) + len(loose)} dice, but a player has {DICE}")
    state["height"][seat] = len(stack)
    for level, face in enumerate(stack):
        piece = checks.choice(f"{name}.stack[{level}]", face, (FACES[level], "wild"))
        state["wilds"][seat] |= (piece == "wild") << level
    state["loose"][seat] = 0
    for face in loose:
        state["loose"][seat, FACES.index(checks.choice(f"a die in {name}.loose", face, FACES))] += 1

    progress = checks.integer(f"{name}.progress", player["progress"], 0, rules["distance"] - 1)
    if progress and len(stack) < WHOLE:
        raise InputError(f"{name} has progress, but no whole snowman to push")
    points = checks.integer(f"{name}.points", player["points"], 0)
    if points > rules["points_to_win"] + 1:  # The last round adds at most two points.
        raise InputError(f"the position is of a finished game: {name} has {points} points")
    fetching = checks.flag(f"{name}.fetching", player["fetching"])
    if fetching and not state["loose"][seat, SPENT]:
        raise InputError(f"{name} is fetching, but has no spent die to fetch")
    state["progress"][seat], state["score"][seat], state["fetching"][seat] = (
        progress,
        points,
        fetching,
    )
