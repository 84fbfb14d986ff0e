"""Renders a game of Snowman Dice as plain text, for the `ansi` render mode and the command line."""

from collections.abc import Sequence
from typing import Any

from dicegym.common.compiled.jit import Record
from dicegym.envs.core.kernels import PLAYING, TRUNCATED
from . import rules as r
from .position import loose_of, stack_of

_NAMES = {
    r.WAIT: "wait",
    r.BUILD: "build",
    r.BUILD_WILD: "build with wild",
    **{r.PUSH + i: f"push {i + 1}" for i in range(r.SPEEDS)},
    **{r.FLICK + i: f"flick +{i + 1}" for i in range(r.MAX_PLAYERS - 1)},
    r.FETCH: "fetch",
    r.UNSTACK: "unstack",
}


def action_name(action: int) -> str:
    """Return an action's name, such as "push 2" or "reroll 1 3". Dice are numbered from 1."""
    places = [str(place + 1) for place in range(r.DICE) if (action >> place) & 1]
    return _NAMES.get(action, " ".join(["reroll", *places]))


def headline(state: Record, names: Sequence[str]) -> str:
    """Return one line with the tick, or with how the game ended."""
    if state["status"] == PLAYING:
        return f"Tick {state['steps']}"
    if state["status"] == TRUNCATED:
        return f"Time is up after {state['steps']} ticks"
    winners = [name for seat, name in enumerate(names) if (state["winners"] >> seat) & 1]
    return f"Game over: {' and '.join(winners)} won"


def last_tick(state: Record, seat: int, names: Sequence[str]) -> str:
    """Describe a player's action in the last tick and its results, if a tick has been played."""
    action = int(state["last_action"][seat])
    if action < 0:
        return ""
    did = action_name(action)
    if r.is_flick(action):
        did = f"flick at {names[r.flick_target(action, seat, len(names))]}"
    elif r.WAIT < action <= r.REROLL_ALL:
        did = f"reroll {action.bit_count()} {'die' if action.bit_count() == 1 else 'dice'}"
    events = [event for bit, event in enumerate(r.EVENTS) if (state["events"][seat] >> bit) & 1]
    return ", ".join([did, *events])


def render(rules: dict[str, Any], state: Record, names: Sequence[str]) -> str:
    """Return the headline, and each player's points, progress, dice and last action."""
    lines = [headline(state, names)]
    for seat, name in enumerate(names):
        loose = [f"{place}:{face}" for place, face in enumerate(loose_of(state, seat), 1)]
        fetching = "   fetching a die" if state["fetching"][seat] else ""
        lines += [
            "",
            f"{name}   points {state['score'][seat]} of {rules['points_to_win']}"
            f"   pushed {state['progress'][seat]} of {rules['distance']}{fetching}",
            f"  stack  {' '.join(stack_of(state, seat)) or '-'}",
            f"  loose  {' '.join(loose)}",
        ]
        if last := last_tick(state, seat, names):
            lines.append(f"  last   {last}")
    return "\n".join(lines)
