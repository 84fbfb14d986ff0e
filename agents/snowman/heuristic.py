"""A sensible Snowman player, for any rules and number of players.

In order: it throws a snowball at a snowman that is about to arrive; pushes, at the speed that the
race calls for; builds, with a wild only when that costs it no extra round; and otherwise rerolls
the dice that it has no use for.
"""

from dicegym.agents.base import Inputs, Scripted
from dicegym.common.bitsets import has, mask_bits
from dicegym.common.jit import Array, Record, jit_inline, kernel
from dicegym.envs.core.kernels import rules_of
from dicegym.envs.snowman import rules as r
from dicegym.envs.snowman.observation import decode_observation

TICKS_PER_PIECE = 2.5
TICKS_FOR_AN_ARROW = 3.0
CRUISING_SPEED = 2


@jit_inline
def _ticks_to_go(state: Record, rules: Record, seat: int) -> float:
    """A rough count of the ticks that a player needs to reach the Pole."""
    ticks = (rules.distance - state.progress[seat]) / CRUISING_SPEED
    for level in range(state.height[seat], r.WHOLE):
        ticks += 1 if state.loose[seat, level] else TICKS_PER_PIECE
    return float(ticks + (0 if state.loose[seat, r.ARROW] else TICKS_FOR_AN_ARROW))


@jit_inline
def _front_runner(state: Record, rules: Record) -> int:
    front = 1
    for seat in range(2, rules.num_players):
        if _ticks_to_go(state, rules, seat) < _ticks_to_go(state, rules, front):
            front = seat
    return front


@jit_inline
def _speed(state: Record, rules: Record, opponent_ticks: float) -> int:
    """The safest speed that arrives ahead of the opponent, or else the fastest that is of use."""
    left = rules.distance - state.progress[0]
    exposed = False
    for seat in range(1, rules.num_players):
        exposed |= state.loose[seat, r.SNOWBALL] > 0
    for speed in range(min(CRUISING_SPEED if exposed else 1, left), min(r.SPEEDS, left)):
        if -(-left // speed) < opponent_ticks:
            return speed
    return int(min(r.SPEEDS, left))


@jit_inline
def _takes_wilds(state: Record, rules: Record, behind: bool) -> bool:
    """A wild halves the round's points. With an odd number to go, that costs no extra round."""
    return bool(state.wilds[0] != 0 or (rules.points_to_win - state.score[0]) % 2 == 1 or behind)


@jit_inline
def _reroll(state: Record, takes_wilds: bool, hunting: bool) -> int:
    """Keep one of each piece still needed, and what the race calls for. Pick the rest."""
    height = state.height[0]
    wanted = (((1 << r.WHOLE) - 1) >> height) << height
    wanted |= ((takes_wilds and height < r.WHOLE) << r.WILD) | ((height >= 1) << r.ARROW)
    wanted |= (height == 0 and not hunting) << r.ARROW
    wanted |= (hunting and height < r.WHOLE) << r.SNOWBALL
    faces, picked = r.loose_faces(state, 0), 0
    for place in range(r.DICE - height):
        face = r.face_at(faces, place)
        picked |= (not has(wanted, face)) << place
        wanted &= ~(1 << face)
    return picked or 1 << (r.DICE - height - 1)


@jit_inline
def _choose(state: Record, rules: Record, legal: int) -> int:
    opponent = _front_runner(state, rules)
    opponent_ticks = _ticks_to_go(state, rules, opponent)
    behind = opponent_ticks < _ticks_to_go(state, rules, 0)
    if has(legal, r.FLICK + opponent - 1) and (behind or not has(legal, r.PUSH)):
        return r.FLICK + opponent - 1
    if has(legal, r.PUSH):
        return r.PUSH + _speed(state, rules, opponent_ticks) - 1
    if has(legal, r.BUILD):
        return r.BUILD
    takes_wilds = _takes_wilds(state, rules, behind)
    if has(legal, r.BUILD_WILD) and takes_wilds:
        return r.BUILD_WILD
    return _reroll(state, takes_wilds, hunting=behind and state.height[opponent] >= 2)


@kernel
def _play(inputs: Inputs, scratch: Array, actions: Array) -> None:
    observations, masks, rules_array, env_ids = inputs
    for i in range(len(masks)):
        state, rules = scratch[0], rules_of(rules_array, env_ids[i])
        decode_observation(observations[i], rules, state)
        actions[i] = _choose(state, rules, mask_bits(masks[i]))


class Heuristic(Scripted):
    _kernel = _play
