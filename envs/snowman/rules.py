"""The rules of Snowman Dice, as small compiled functions of a state and a rules record.

The real game has no turns. Here time passes in *ticks*, and every player takes one action in each
tick. docs/games/snowman.md gives the rules in full. These are the terms that the code uses:

- A player's five dice are either *stacked* or *loose*. A stack of `WHOLE` dice is a snowman.
- A *spent* die shows no face until it is thrown again.
- A *ruined* player has no stack, no progress towards the Pole, and five spent dice.
- To *flick* is to throw a snowball at another player's stack.
- A player whose die fell off the table is *fetching*, and can do nothing else.

The state's `score` holds each player's points.
"""

import numpy as np

from dicegym.common.compiled.bitsets import has
from dicegym.common.compiled.jit import Array, Record, assume, jit_function, jit_inline
from dicegym.common.compiled.simd import read_bytes, write_bytes
from dicegym.envs.core.encoding import seat_after
from dicegym.envs.core.kernels import TERMINATED, header
from .draws import OFF_TABLE, SUCCESS, happens, throw

MAX_PLAYERS = 4
DICE, WHOLE = 5, 3
FACES = ("bottom", "middle", "head", "wild", "snowball", "arrow", "spent")
NUM_FACES = len(FACES)
BOTTOM, MIDDLE, HEAD, WILD, SNOWBALL, ARROW, SPENT = range(NUM_FACES)

WAIT, REROLL_ALL, BUILD, BUILD_WILD, PUSH, FLICK, FETCH, UNSTACK = 0, 31, 32, 33, 34, 37, 40, 41
"""The actions. Actions 1 to 31 are rerolls, in which bit i picks the i-th loose die in sorted
order. `PUSH` is the first of three speeds, and `FLICK` is the first of three target seats."""
SPEEDS = FLICK - PUSH

# What happened to a player in the last tick. Each event is one bit of the state's `events`, which
# is cleared at the start of every tick and is not observed.
EVENTS = ("hit", "missed", "was hit", "fumbled", "toppled", "dropped a die", "scored")
HIT, MISSED, WAS_HIT, FUMBLED, TOPPLED, DROPPED, SCORED = (1 << i for i in range(len(EVENTS)))

STATE = np.dtype(
    [
        *header(MAX_PLAYERS),
        # The number of loose dice with each face, padded to eight bytes for each player.
        ("loose", "i1", (MAX_PLAYERS, NUM_FACES + 1)),
        ("height", "i1", MAX_PLAYERS),
        ("wilds", "u1", MAX_PLAYERS),  # The bit set of the stack's levels that hold a wild.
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
    """Set up a new game."""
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
    """Take away a player's stack and progress, and make all five dice spent."""
    state.height[seat] = state.wilds[seat] = state.progress[seat] = 0
    for face in range(SPENT):
        state.loose[seat, face] = 0
    state.loose[seat, SPENT] = DICE


@jit_inline
def loose_faces(state: Record, seat: int) -> int:
    """Return a player's loose faces in sorted order, packed into four bits each for `face_at`."""
    # The product adds to each byte all bytes below it. So a face's byte of `passed` is four times
    # the number of dice that show this face or an earlier face.
    passed = read_bytes(state.loose[seat]) * 0x0404040404040404
    faces = 0
    for face in range(NUM_FACES):
        # Each remaining die shows a later face, so add 1 to its four-bit digit.
        faces += 0x11111 << ((passed >> (8 * face)) & 63)
    return faces


@jit_inline
def face_at(faces: int, place: int) -> int:
    """Return the face of the loose die at this index, or `NUM_FACES` if there is no such die."""
    return (faces >> (4 * place)) & 15


@jit_inline
def legal_actions(state: Record, rules: Record, seat: int) -> int:
    """Return the bit set of a player's legal actions."""
    if state.fetching[seat]:
        return 1 << FETCH
    if state.loose[seat, SPENT] == DICE:
        return 1 << REROLL_ALL
    height = state.height[seat]
    assume(height >= 0)  # This lets the compiler drop its check for a negative index.
    legal = (1 << (1 << (DICE - height))) - 1  # Waiting, and rerolling any of the loose dice.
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
    """Return the seat that a flick by `seat` aims at."""
    return (seat + action - FLICK + 1) % players


@jit_inline
def _drop_a_die(state: Record, seat: int) -> None:
    state.fetching[seat] = True
    state.events[seat] |= DROPPED


@jit_inline
def _reroll(state: Record, rules: Record, draws: Record | Array, seat: int, picked: int) -> None:
    """Throw the loose dice in the bit set `picked`. One of them may fall off the table."""
    faces = loose_faces(state, seat)
    dropped = 0
    if happens(draws, seat, OFF_TABLE, rules.throw_off):
        # Drop the first picked die. All picked dice are thrown, so the choice does not matter.
        dropped = picked & -picked
        _drop_a_die(state, seat)
    digits = np.uint32(throw(draws, seat))
    counts = 0  # The new number of dice with each face, in one byte per face.
    for place in range(DICE):
        thrown = SPENT if has(dropped, place) else int(np.int64(digits % np.uint32(6)))
        digits //= np.uint32(6)
        counts += 1 << (8 * (thrown if has(picked, place) else face_at(faces, place)))
    write_bytes(state.loose[seat], counts & ((1 << (8 * NUM_FACES)) - 1))


@jit_inline
def _build(state: Record, rules: Record, draws: Record | Array, seat: int, wild: bool) -> None:
    """Stack the next piece or a wild. Stacking on top of another die may ruin the player."""
    level = state.height[seat]
    if level > 0 and happens(draws, seat, SUCCESS, rules.fumble):
        ruin(state, seat)
        state.events[seat] |= FUMBLED
    else:
        state.loose[seat, WILD if wild else level] -= 1
        state.wilds[seat] |= wild << level
        state.height[seat] += 1


@jit_inline
def _push(state: Record, rules: Record, draws: Record | Array, seat: int, speed: int) -> None:
    """Move the snowman towards the Pole, unless it topples."""
    if happens(draws, seat, SUCCESS, rules.topple[speed - 1]):
        ruin(state, seat)
        state.events[seat] |= TOPPLED
    else:
        state.progress[seat] += speed


@jit_inline
def _flick(state: Record, rules: Record, draws: Record | Array, seat: int, actions: Array) -> None:
    """Spend a snowball, and record whether it hits. `play_with` ruins the target afterwards."""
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
    """Take the top die off the stack. The die becomes spent, and all progress is lost."""
    state.height[seat] -= 1
    state.wilds[seat] &= (1 << state.height[seat]) - 1
    state.loose[seat, SPENT] += 1
    state.progress[seat] = 0


@jit_inline
def _play_action(
    state: Record, rules: Record, draws: Record | Array, seat: int, action: int
) -> None:
    """Apply an action other than a flick."""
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
    """Return the points that a player's snowman scores at the Pole: 2, or 1 if it has a wild."""
    return 1 if state.wilds[seat] else 2


@jit_inline
def _score(state: Record, rules: Record) -> None:
    """Give points to all players who reached the Pole. If any did, start a new round."""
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
def play_with(state: Record, rules: Record, actions: Array, draws: Record | Array) -> None:
    """Play one tick, taking the random events from `draws` (see the module `draws`).

    Flicks are resolved first, then the other actions of the players who were not hit, then scoring.
    """
    for seat in range(rules.num_players):
        state.events[seat] = 0
    for seat in range(rules.num_players):
        if is_flick(actions[seat]):
            _flick(state, rules, draws, seat, actions)
    for seat in range(rules.num_players):
        # In the first loop, this copy would be vectorized, and stall on the caller's writes.
        state.last_action[seat] = actions[seat]
        if state.events[seat] & WAS_HIT:
            ruin(state, seat)
        else:
            _play_action(state, rules, draws, seat, actions[seat])
    _score(state, rules)


@jit_inline
def play(state: Record, rules: Record, actions: Array) -> None:
    """Play one tick with the game's own random numbers."""
    play_with(state, rules, actions, state)
