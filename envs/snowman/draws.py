"""The random events of Snowman Dice. A state draws them or, if it has a script, reads them there.

Compiled code picks the form by the type of the state, so the envs never run the scripted one.
"""

import numpy as np

from dicegym.common.bitsets import has
from dicegym.common.jit import Record, jit_by_field, jit_inline
from dicegym.envs.core.rng import below, draw, uniform

THROW, SUCCESS, OFF_TABLE = range(3)  # Each seat's RNG streams.
EVENTS_PER_SEAT = 2


def script_fields(seats: int) -> list[tuple[str, str] | tuple[str, str, int]]:
    """The outcomes of one tick, in the order in which the rules ask for them."""
    return [
        ("outcomes", "i2", EVENTS_PER_SEAT * seats),
        ("given", "i1"),
        ("asked", "i1"),
        # The first event that has no outcome, if more were asked for than given.
        ("open_seat", "i1"),
        ("open_purpose", "i1"),
        ("open_detail", "f8"),  # Its probability, or the number of dice thrown.
    ]


@jit_inline
def _draw(state: Record, seat: int, purpose: int) -> np.uint64:
    bits: np.uint64 = draw(state.key, 4 * seat + purpose, state.steps)
    return bits


@jit_inline
def _next_outcome(state: Record, seat: int, purpose: int, detail: float) -> int:
    index = state.asked
    state.asked += 1
    if index == state.given:
        state.open_seat, state.open_purpose, state.open_detail = seat, purpose, detail
    return int(state.outcomes[index]) if index < state.given else 0


def _happens_at_random(state: Record, seat: int, purpose: int, prob: float) -> bool:
    return uniform(_draw(state, seat, purpose)) < prob


@jit_by_field("outcomes", _happens_at_random)
def happens(state: Record, seat: int, purpose: int, prob: float) -> bool:
    if 0 < prob < 1:
        return _next_outcome(state, seat, purpose, prob) == 1
    return prob == 1


def _throw_at_random(state: Record, seat: int, places: int, ways: int) -> int:
    return below(_draw(state, seat, THROW), ways)


@jit_by_field("outcomes", _throw_at_random)
def throw(state: Record, seat: int, places: int, ways: int) -> int:
    """A number below `ways`, whose digits in base 6 are the faces of the dice in `places`.

    A scripted outcome has digits for those places only.
    """
    dice = 0
    for place in range(8):
        dice += has(places, place)
    faces = _next_outcome(state, seat, THROW, float(dice)) if dice else 0
    digits, scale = 0, 1
    for place in range(8):
        if has(places, place):
            digits += scale * (faces % 6)
            faces //= 6
        scale *= 6
    return digits
