"""A game of Snowman Dice as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dicegym.common.jit import Record
from dicegym.envs.core.kernels import PLAYING, TRUNCATED

from .position import loose_of, stack_of
from .rules import EVENTS, FLICK, REROLL_ALL, WAIT, is_flick

if TYPE_CHECKING:
    from .game import Snowman


def headline(state: Record, names: Sequence[str]) -> str:
    if state["status"] == PLAYING:
        return f"Tick {state['steps']}"
    if state["status"] == TRUNCATED:
        return f"Time is up after {state['steps']} ticks"
    winners = [name for seat, name in enumerate(names) if state["winners"] >> seat & 1]
    return f"Game over: {' and '.join(winners)} won"


def flick_target(action: int, seat: int, players: int) -> int:
    return (seat + action - FLICK + 1) % players


def last_tick(snowman: "Snowman", state: Record, seat: int, names: Sequence[str]) -> str:
    """What a player did in the last tick, and what came of it."""
    action = int(state["last_action"][seat])
    if action < 0:
        return ""
    did = snowman.action_names[action]
    if is_flick(action):
        did = f"flick at {names[flick_target(action, seat, len(names))]}"
    elif WAIT < action <= REROLL_ALL:
        did = f"reroll {action.bit_count()} {'die' if action.bit_count() == 1 else 'dice'}"
    events = [event for bit, event in enumerate(EVENTS) if state["events"][seat] >> bit & 1]
    return ", ".join([did, *events])


def render(snowman: "Snowman", state: Record, names: Sequence[str]) -> str:
    lines = [headline(state, names)]
    for seat, name in enumerate(names):
        loose = [f"{place}:{face}" for place, face in enumerate(loose_of(state, seat), 1)]
        fetching = "   fetching a die" if state["fetching"][seat] else ""
        lines += [
            "",
            f"{name}   points {state['score'][seat]} of {snowman.rules['points_to_win']}"
            f"   pushed {state['progress'][seat]} of {snowman.rules['distance']}{fetching}",
            f"  stack  {' '.join(stack_of(state, seat)) or '-'}",
            f"  loose  {' '.join(loose)}",
        ]
        if last := last_tick(snowman, state, seat, names):
            lines.append(f"  last   {last}")
    return "\n".join(lines)
