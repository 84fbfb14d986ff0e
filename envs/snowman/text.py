"""A game of Snowman Dice as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dicegym.common.jit import Record
from dicegym.envs.core.kernels import PLAYING, TRUNCATED

from .position import loose_of, stack_of
from .rules import EVENTS, FLICK, REROLL_ALL, WAIT, is_flick

if TYPE_CHECKING:
    from .game import Snowman


def headline(game: Record, names: Sequence[str]) -> str:
    if game["status"] == PLAYING:
        return f"Tick {game['steps']}"
    if game["status"] == TRUNCATED:
        return f"Time is up after {game['steps']} ticks"
    winners = [name for seat, name in enumerate(names) if game["winners"] >> seat & 1]
    return f"Game over: {' and '.join(winners)} won"


def flick_target(action: int, seat: int, players: int) -> int:
    return (seat + action - FLICK + 1) % players


def last_tick(snowman: "Snowman", game: Record, seat: int, names: Sequence[str]) -> str:
    """What a player did in the last tick, and what came of it."""
    action = int(game["last_action"][seat])
    if action < 0:
        return ""
    did = snowman.action_names[action]
    if is_flick(action):
        did = f"flick at {names[flick_target(action, seat, len(names))]}"
    elif WAIT < action <= REROLL_ALL:
        did = f"reroll {action.bit_count()} {'die' if action.bit_count() == 1 else 'dice'}"
    events = [event for bit, event in enumerate(EVENTS) if game["events"][seat] >> bit & 1]
    return ", ".join([did, *events])


def render(snowman: "Snowman", game: Record, names: Sequence[str]) -> str:
    lines = [headline(game, names)]
    for seat, name in enumerate(names):
        loose = [f"{place}:{face}" for place, face in enumerate(loose_of(game, seat), 1)]
        fetching = "   fetching a die" if game["fetching"][seat] else ""
        lines += [
            "",
            f"{name}   points {game['score'][seat]} of {snowman.rules['points_to_win']}"
            f"   pushed {game['progress'][seat]} of {snowman.rules['distance']}{fetching}",
            f"  stack  {' '.join(stack_of(game, seat)) or '-'}",
            f"  loose  {' '.join(loose)}",
        ]
        if last := last_tick(snowman, game, seat, names):
            lines.append(f"  last   {last}")
    return "\n".join(lines)
