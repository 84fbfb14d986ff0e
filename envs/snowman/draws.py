"""The source of the random events in Snowman Dice.

The rules get their randomness from an argument called `draws`. In an env, `draws` is the state
itself, and the random numbers are hashed from its key and its step count. In the simulator, `draws`
can be a `chance` array: random outcomes that the caller supplies, with one row for each seat. Numba
picks the matching form of `happens` and `throw` from the type of `draws`.
"""

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_by_field, jit_inline
from dicegym.envs.core.rng import below, draw, uniform

_DICE = 5
THROW, SUCCESS, OFF_TABLE = range(3)
"""The ids of each seat's random streams: for the faces of a throw, for an action's own event (a
hit, a fumble, a topple or a fetch), and for a die that falls off the table."""
CHANCE_COLUMNS = _DICE + 2
"""The number of columns of a `chance` array.

A seat's row has five faces, and then the uniform numbers for `SUCCESS` and for `OFF_TABLE`.
"""


@jit_inline
def column_of(purpose: int) -> int:
    """Return the column of a `chance` array that holds the number for the stream `purpose`."""
    return _DICE + purpose - SUCCESS


def _happens_as_given(draws: Array, seat: int, purpose: int, prob: float) -> bool:
    return bool(draws[seat, column_of(purpose)] < prob)


@jit_by_field("key", _happens_as_given)
def happens(draws: Record, seat: int, purpose: int, prob: float) -> bool:
    """Return whether an event of probability `prob` happens, using the seat's stream `purpose`."""
    return uniform(draw(draws.key, 4 * seat + purpose, draws.steps)) < prob


def _throw_as_given(draws: Array, seat: int) -> int:
    digits = 0
    for place in range(_DICE - 1, -1, -1):
        digits = 6 * digits + int(np.int64(draws[seat, place]))
    return digits


@jit_by_field("key", _throw_as_given)
def throw(draws: Record, seat: int) -> int:
    """Return the faces of five dice as the digits of a base-6 number, lowest digit first."""
    return below(draw(draws.key, 4 * seat + THROW, draws.steps), 6**_DICE)
