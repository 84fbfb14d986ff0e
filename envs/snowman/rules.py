"""The rules of Snowman Dice, in ticks.

A player's loose dice are held as a count of each face. `score` is the points.
"""

from typing import Any

import numpy as np

from dicegym.common.bitsets import has
from dicegym.common.jit import Array, Record, jit_function, jit_inline
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.core.kernels import TERMINATED, header
from .draws import OFF_TABLE, SUCCESS, happens, throw

MAX_PLAYERS = 4
DICE, WHOLE = 5, 3
FACES = ("bottom", "middle", "head", "wild", "snowball", "arrow", "spent")
NUM_FACES = len(FACES)
BOTTOM, MIDDLE, HEAD, WILD, SNOWBALL, ARROW, SPENT = range(NUM_FACES)

WAIT, REROLL_ALL, BUILD, BUILD_WILD, PUSH, FLICK, FETCH, UNSTACK = 0, 31, 32, 33, 34, 37, 40, 41
SPEEDS = FLICK - PUSH

# What befell a player in the last tick, as bits. Only pictures and text read them.
EVENTS = ("hit", "missed", "was hit", "fumbled", "toppled", "dropped a die", "scored")
HIT, MISSED, WAS_HIT, FUMBLED, TOPPLED, DROPPED, SCORED = (1 << i for i in range(len(EVENTS)))

STATE = np.dtype(
    [
        *header(MAX_PLAYERS),
        ("loose", "i1", (MAX_PLAYERS, NUM_FACES + 1)),  # Padded to eight bytes.
        ("height", "i1", MAX_PLAYERS),
        ("wilds", "u1", MAX_PLAYERS),  # The set of levels that a wild stands in for.
        ("progress", "i2", MAX_PLAYERS),
        ("fetching", "u1", MAX_PLAYERS),
        ("last_action", "i1", MAX_PLAYERS),
        ("events", "u1", MAX_PLAYERS),
    ],
    align=True,
)

PROBABILITIES = ("fumble", "hit_standing", "hit_moving", "flick_off", "throw_off", "fetch")
NUM_OBSERVED = 2 + SPEEDS + len(PROBABILITIES)
RULES = [
    ("distance", "i4"),
    ("points_to_win", "i4"),
    ("observe_rules", "?"),
    ("observed_rules", "f4", NUM_OBSERVED),
    ("topple", "f8", SPEEDS),
    *((name, "f8") for name in PROBABILITIES),
]


@jit_function
def start(state: Record, rules: Record) -> None:
    for seat in range(rules.num_players):
        state.score[seat] = state.events[seat] = 0
        state.last_action[seat] = -1
    _new_round(state, rules)


@jit_inline
def _new_round(state: Record, rules: Record) -> None:
    for seat in range(rules.num_players):
        ruin(state, seat)
        state.fetching[seat] = False


@jit_inline
def ruin(state: Record, seat: int) -> None:
    state.height[seat] = state.wilds[seat] = state.progress[seat] = 0
    for face in range(SPENT):
        state.loose[seat, face] = 0
    state.loose[seat, SPENT] = DICE


@jit_inline
def loose_faces(state: Record, seat: int) -> int:
    """The loose dice in sorted order, for `face_at`."""
    faces = passed = 0
    for face in range(NUM_FACES):
        # Every die beyond those counted so far shows a later face: add one to its digit.
        passed += state.loose[seat, face]
        faces += 0x11111 << (4 * passed)
    return faces


@jit_inline
def face_at(faces: int, place: int) -> int:
    """The face of a loose die, or `NUM_FACES` where there is none."""
    return (faces >> (4 * place)) & 15


@jit_inline
def legal_actions(state: Record, rules: Record, seat: int) -> int:
    if state.fetching[seat]:
        return 1 << FETCH
    if state.loose[seat, SPENT] == DICE:
        return 1 << REROLL_ALL
    height = state.height[seat]
    legal = (1 << (1 << (DICE - height))) - 1  # Waiting, and a reroll of any loose dice.
    legal |= ((height < WHOLE) & (state.loose[seat, height] > 0)) << BUILD
    legal |= ((height < WHOLE) & (state.loose[seat, WILD] > 0)) << BUILD_WILD
    legal |= (((height == WHOLE) & (state.loose[seat, ARROW] > 0)) * 0b111) << PUSH
    for offset in range(1, rules.num_players):
        target = seat_after(seat, offset, rules.num_players)
        legal |= ((state.loose[seat, SNOWBALL] > 0) & (state.height[target] >= 2)) << (
            FLICK + offset - 1
        )
    return int(legal | ((height > 0) << UNSTACK))


@jit_inline
def is_push(action: int) -> bool:
    return PUSH <= action < FLICK


@jit_inline
def is_flick(action: int) -> bool:
    return FLICK <= action < FETCH


def flick_target(action: int, seat: int, players: int) -> int:
    return (seat + action - FLICK + 1) % players


@jit_inline
def _drop_a_die(state: Record, seat: int) -> None:
    state.fetching[seat] = True
    state.events[seat] |= DROPPED


@jit_inline
def _reroll(state: Record, rules: Record, draws: Any, seat: int, picked: int) -> None:
    faces = loose_faces(state, seat)
    dropped = 0
    if happens(draws, seat, OFF_TABLE, rules.throw_off):
        dropped = picked & -picked  # The first of them: thrown dice are all alike.
        _drop_a_die(state, seat)
    digits = np.uint32(throw(draws, seat))
    counts = 0  # A byte for each face.
    for place in range(DICE):
        thrown = SPENT if has(dropped, place) else int(np.int64(digits % np.uint32(6)))
        digits //= np.uint32(6)
        counts += 1 << (8 * (thrown if has(picked, place) else face_at(faces, place)))
    for face in range(NUM_FACES):
        state.loose[seat, face] = counts >> (8 * face)


@jit_inline
def _build(state: Record, rules: Record, draws: Any, seat: int, wild: bool) -> None:
    level = state.height[seat]
    if level > 0 and happens(draws, seat, SUCCESS, rules.fumble):
        ruin(state, seat)
        state.events[seat] |= FUMBLED
    else:
        state.loose[seat, WILD if wild else level] -= 1
        state.wilds[seat] |= wild << level
        state.height[seat] += 1


@jit_inline
def _push(state: Record, rules: Record, draws: Any, seat: int, speed: int) -> None:
    if happens(draws, seat, SUCCESS, rules.topple[speed - 1]):
        ruin(state, seat)
        state.events[seat] |= TOPPLED
    else:
        state.progress[seat] += speed


@jit_inline
def _flick(state: Record, rules: Record, draws: Any, seat: int, actions: Array) -> None:
    target = seat_after(seat, actions[seat] - FLICK + 1, rules.num_players)
    state.loose[seat, SNOWBALL] -= 1
    state.loose[seat, SPENT] += 1
    prob = rules.hit_moving if is_push(actions[target]) else rules.hit_standing
    if happens(draws, seat, SUCCESS, prob):
        state.events[seat] |= HIT
        state.events[target] |= WAS_HIT
    else:
        state.events[seat] |= MISSED
    if happens(draws, seat, OFF_TABLE, rules.flick_off):
        _drop_a_die(state, seat)


@jit_inline
def _unstack(state: Record, seat: int) -> None:
    state.height[seat] -= 1
    state.wilds[seat] &= (1 << state.height[seat]) - 1
    state.loose[seat, SPENT] += 1
    state.progress[seat] = 0


@jit_inline
def _play_action(state: Record, rules: Record, draws: Any, seat: int, action: int) -> None:
    if WAIT < action <= REROLL_ALL:
        _reroll(state, rules, draws, seat, action)
    elif BUILD <= action <= BUILD_WILD:
        _build(state, rules, draws, seat, action == BUILD_WILD)
    elif is_push(action):
        _push(state, rules, draws, seat, action - PUSH + 1)
    elif action == FETCH:
        state.fetching[seat] = not happens(draws, seat, SUCCESS, rules.fetch)
    elif action == UNSTACK:
        _unstack(state, seat)


@jit_inline
def points_at_stake(state: Record, seat: int) -> int:
    return 1 if state.wilds[seat] else 2


@jit_inline
def _score(state: Record, rules: Record) -> None:
    scored = False
    for seat in range(rules.num_players):
        if state.progress[seat] >= rules.distance:
            scored = True
            state.score[seat] += points_at_stake(state, seat)
            state.events[seat] |= SCORED
            state.winners |= (state.score[seat] >= rules.points_to_win) << seat
    if scored:
        _new_round(state, rules)
    if state.winners:
        state.status = TERMINATED


@jit_inline
def play_with(state: Record, rules: Record, actions: Array, draws: Any) -> None:
    """One tick: flicks first, then the other actions of those who were not hit, then scoring."""
    for seat in range(rules.num_players):
        state.last_action[seat] = actions[seat]
        state.events[seat] = 0
    for seat in range(rules.num_players):
        if is_flick(actions[seat]):
            _flick(state, rules, draws, seat, actions)
    for seat in range(rules.num_players):
        if state.events[seat] & WAS_HIT:
            ruin(state, seat)
        else:
            _play_action(state, rules, draws, seat, actions[seat])
    _score(state, rules)


@jit_inline
def play(state: Record, rules: Record, actions: Array) -> None:
    play_with(state, rules, actions, state)
