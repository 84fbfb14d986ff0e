"""The rules of Snowman Dice, in ticks.

A player's loose dice are held as a count of each face. `score` is the points.
"""

import numpy as np

from dicegym.common.bitsets import has
from dicegym.common.jit import Array, Record, helper
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.core.kernels import TERMINATED, header
from dicegym.envs.core.rng import below, draw, uniform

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

_THROW, _SUCCESS, _OFF_TABLE = range(3)  # Each seat's streams of chance.

GAME = np.dtype(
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

CHANCES = ("fumble", "hit_standing", "hit_moving", "flick_off", "throw_off", "fetch")
RULES = [
    ("distance", "i4"),
    ("points_to_win", "i4"),
    ("topple", "f8", SPEEDS),
    *((name, "f8") for name in CHANCES),
]


@helper
def start(game: Record, rules: Record) -> None:
    for seat in range(rules.num_players):
        game.score[seat] = game.events[seat] = 0
        game.last_action[seat] = -1
    _new_round(game, rules)


@helper
def _new_round(game: Record, rules: Record) -> None:
    for seat in range(rules.num_players):
        ruin(game, seat)
        game.fetching[seat] = False


@helper
def ruin(game: Record, seat: int) -> None:
    game.height[seat] = game.wilds[seat] = game.progress[seat] = 0
    for face in range(SPENT):
        game.loose[seat, face] = 0
    game.loose[seat, SPENT] = DICE


@helper
def loose_faces(game: Record, seat: int) -> int:
    """The loose dice in sorted order, for `face_at`."""
    faces = passed = 0
    for face in range(NUM_FACES):
        # Every die beyond those counted so far shows a later face: add one to its digit.
        passed += game.loose[seat, face]
        faces += 0x11111 << 4 * passed
    return faces


@helper
def face_at(faces: int, place: int) -> int:
    """The face of a loose die, or `NUM_FACES` where there is none."""
    return faces >> 4 * place & 15


@helper
def legal_actions(game: Record, rules: Record, seat: int) -> int:
    if game.fetching[seat]:
        return 1 << FETCH
    if game.loose[seat, SPENT] == DICE:
        return 1 << REROLL_ALL
    height = game.height[seat]
    legal = (1 << (1 << DICE - height)) - 1  # Waiting, and a reroll of any loose dice.
    legal |= ((height < WHOLE) & (game.loose[seat, height] > 0)) << BUILD
    legal |= ((height < WHOLE) & (game.loose[seat, WILD] > 0)) << BUILD_WILD
    legal |= ((height == WHOLE) & (game.loose[seat, ARROW] > 0)) * 0b111 << PUSH
    for offset in range(1, rules.num_players):
        target = seat_after(seat, offset, rules.num_players)
        legal |= (
            (game.loose[seat, SNOWBALL] > 0) & (game.height[target] >= 2)
        ) << FLICK + offset - 1
    return int(legal | (height > 0) << UNSTACK)


@helper
def is_push(action: int) -> bool:
    return PUSH <= action < FLICK


@helper
def is_flick(action: int) -> bool:
    return FLICK <= action < FETCH


@helper
def _draw(game: Record, seat: int, purpose: int) -> np.uint64:
    bits: np.uint64 = draw(game.key, 4 * seat + purpose, game.steps)
    return bits


@helper
def _happens(game: Record, seat: int, purpose: int, chance: float) -> bool:
    return uniform(_draw(game, seat, purpose)) < chance


@helper
def _drop_a_die(game: Record, seat: int) -> None:
    game.fetching[seat] = True
    game.events[seat] |= DROPPED


@helper
def _reroll(game: Record, rules: Record, seat: int, picked: int) -> None:
    faces = loose_faces(game, seat)
    dropped = 0
    if _happens(game, seat, _OFF_TABLE, rules.throw_off):
        dropped = picked & -picked  # The first of them: thrown dice are all alike.
        _drop_a_die(game, seat)
    digits = np.uint32(below(_draw(game, seat, _THROW), 6**DICE))
    counts = 0  # A byte for each face.
    for place in range(DICE):
        thrown = SPENT if has(dropped, place) else int(np.int64(digits % np.uint32(6)))
        digits //= np.uint32(6)
        counts += 1 << 8 * (thrown if has(picked, place) else face_at(faces, place))
    for face in range(NUM_FACES):
        game.loose[seat, face] = counts >> 8 * face


@helper
def _build(game: Record, rules: Record, seat: int, wild: bool) -> None:
    level = game.height[seat]
    if level > 0 and _happens(game, seat, _SUCCESS, rules.fumble):
        ruin(game, seat)
        game.events[seat] |= FUMBLED
    else:
        game.loose[seat, WILD if wild else level] -= 1
        game.wilds[seat] |= wild << level
        game.height[seat] += 1


@helper
def _push(game: Record, rules: Record, seat: int, speed: int) -> None:
    if _happens(game, seat, _SUCCESS, rules.topple[speed - 1]):
        ruin(game, seat)
        game.events[seat] |= TOPPLED
    else:
        game.progress[seat] += speed


@helper
def _flick(game: Record, rules: Record, seat: int, actions: Array) -> None:
    target = seat_after(seat, actions[seat] - FLICK + 1, rules.num_players)
    game.loose[seat, SNOWBALL] -= 1
    game.loose[seat, SPENT] += 1
    chance = rules.hit_moving if is_push(actions[target]) else rules.hit_standing
    if _happens(game, seat, _SUCCESS, chance):
        game.events[seat] |= HIT
        game.events[target] |= WAS_HIT
    else:
        game.events[seat] |= MISSED
    if _happens(game, seat, _OFF_TABLE, rules.flick_off):
        _drop_a_die(game, seat)


@helper
def _unstack(game: Record, seat: int) -> None:
    game.height[seat] -= 1
    game.wilds[seat] &= (1 << game.height[seat]) - 1
    game.loose[seat, SPENT] += 1
    game.progress[seat] = 0


@helper
def _carry_out(game: Record, rules: Record, seat: int, action: int) -> None:
    if WAIT < action <= REROLL_ALL:
        _reroll(game, rules, seat, action)
    elif BUILD <= action <= BUILD_WILD:
        _build(game, rules, seat, action == BUILD_WILD)
    elif is_push(action):
        _push(game, rules, seat, action - PUSH + 1)
    elif action == FETCH:
        game.fetching[seat] = not _happens(game, seat, _SUCCESS, rules.fetch)
    elif action == UNSTACK:
        _unstack(game, seat)


@helper
def points_at_stake(game: Record, seat: int) -> int:
    return 1 if game.wilds[seat] else 2


@helper
def _score(game: Record, rules: Record) -> None:
    scored = False
    for seat in range(rules.num_players):
        if game.progress[seat] >= rules.distance:
            scored = True
            game.score[seat] += points_at_stake(game, seat)
            game.events[seat] |= SCORED
            game.winners |= (game.score[seat] >= rules.points_to_win) << seat
    if scored:
        _new_round(game, rules)
    if game.winners:
        game.status = TERMINATED


@helper
def play(game: Record, rules: Record, actions: Array) -> None:
    """One tick: flicks first, then the other actions of those who were not hit, then scoring."""
    for seat in range(rules.num_players):
        game.last_action[seat] = actions[seat]
        game.events[seat] = 0
    for seat in range(rules.num_players):
        if is_flick(actions[seat]):
            _flick(game, rules, seat, actions)
    for seat in range(rules.num_players):
        if game.events[seat] & WAS_HIT:
            ruin(game, seat)
        else:
            _carry_out(game, rules, seat, actions[seat])
    _score(game, rules)
