"""The `heuristic` agent, a reasonable scripted Snowman player for any rules and number of players.

It takes the first of these actions that applies:

- Flick a snowball at the leading rival, unless the bot is ahead and can push.
- Push, at the safest speed that still wins the race.
- Build. It uses a wild only if that costs no extra round, or if it is behind.
- Reroll the dice that it has no use for.
"""

import math

from dicegym.agents.bots import Scripted
from dicegym.common.compiled.bitsets import has
from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.snowman import rules as r
from dicegym.envs.snowman.observation import decode_observation

TICKS_PER_PIECE = 2.5
TICKS_FOR_AN_ARROW = 3.0
CRUISING_SPEED = 2


@jit_inline
def _ticks_to_go(state: Record, rules: Record, seat: int) -> float:
    """Roughly estimate the ticks that a player needs to reach the Pole."""
    ticks = (rules.distance - state.progress[seat]) / CRUISING_SPEED
    for level in range(state.height[seat], r.WHOLE):
        ticks += 1 if state.loose[seat, level] else TICKS_PER_PIECE
    return float(ticks + (0 if state.loose[seat, r.ARROW] else TICKS_FOR_AN_ARROW))


@jit_inline
def _front_runner(state: Record, rules: Record, seat: int) -> tuple[int, float]:
    """Return the leading rival, as an offset from `seat`, and that rival's ticks to go."""
    front, fewest = 1, math.inf
    for offset in range(1, rules.num_players):
        ticks = _ticks_to_go(state, rules, seat_after(seat, offset, rules.num_players))
        if ticks < fewest:
            front, fewest = offset, ticks
    return front, fewest


@jit_inline
def _speed(state: Record, rules: Record, seat: int, opponent_ticks: float) -> int:
    """Return the slowest speed that beats the rival to the Pole, or else the fastest useful one.

    If a rival holds a snowball, the bot pushes at `CRUISING_SPEED` or more.
    """
    left = rules.distance - state.progress[seat]
    exposed = False
    for other in range(rules.num_players):
        exposed |= (other != seat) & (state.loose[other, r.SNOWBALL] > 0)
    for speed in range(min(CRUISING_SPEED if exposed else 1, left), min(r.SPEEDS, left)):
        if -(-left // speed) < opponent_ticks:
            return speed
    return int(min(r.SPEEDS, left))


@jit_inline
def _takes_wilds(state: Record, rules: Record, seat: int, behind: bool) -> bool:
    """Return whether the bot is willing to build with a die that shows the wild face.

    A wild makes the round worth 1 point instead of 2. That costs no extra round if an odd number of
    points is missing, or if the stack has a wild already. A bot that is behind accepts the cost.
    """
    return bool(
        state.wilds[seat] != 0 or (rules.points_to_win - state.score[seat]) % 2 == 1 or behind
    )


@jit_inline
def _reroll(state: Record, seat: int, takes_wilds: bool, hunting: bool) -> int:
    """Return the reroll that keeps one die of each useful face, and throws all other dice.

    `hunting` means that the bot wants a snowball. If all dice are useful, it throws the last one.
    """
    height = state.height[seat]
    wanted = (((1 << r.WHOLE) - 1) >> height) << height
    wanted |= ((takes_wilds and height < r.WHOLE) << r.WILD) | ((height >= 1) << r.ARROW)
    wanted |= (height == 0 and not hunting) << r.ARROW
    wanted |= (hunting and height < r.WHOLE) << r.SNOWBALL
    faces, picked = r.loose_faces(state, seat), 0
    for place in range(r.DICE - height):
        face = r.face_at(faces, place)
        picked |= (not has(wanted, face)) << place
        wanted &= ~(1 << face)
    return picked or 1 << (r.DICE - height - 1)


@jit_function
def _choose(state: Record, rules: Record, seat: int, allowed: int, scratch: Array) -> int:
    front, opponent_ticks = _front_runner(state, rules, seat)
    behind = opponent_ticks < _ticks_to_go(state, rules, seat)
    if has(allowed, r.FLICK + front - 1) and (behind or not has(allowed, r.PUSH)):
        return r.FLICK + front - 1
    if has(allowed, r.PUSH):
        return r.PUSH + _speed(state, rules, seat, opponent_ticks) - 1
    if has(allowed, r.BUILD):
        return r.BUILD
    takes_wilds = _takes_wilds(state, rules, seat, behind)
    if has(allowed, r.BUILD_WILD) and takes_wilds:
        return r.BUILD_WILD
    hunting = behind and state.height[seat_after(seat, front, rules.num_players)] >= 2
    return _reroll(state, seat, takes_wilds, hunting)


class Heuristic(Scripted):
    """The scripted agent `heuristic` for Snowman Dice."""

    compiled_choice, decode = staticmethod(_choose), staticmethod(decode_observation)
