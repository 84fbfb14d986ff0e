"""The random events of Snowman Dice.

The rules take them from `draws`. That is either the state, which then draws from its key, or an
array of given chance with a row for each seat. Compiled code picks the form by its type.
"""

from typing import Any

import numpy as np

from dicegym.common.jit import Array, jit_by_field, jit_inline
from dicegym.envs.core.rng import below, draw, uniform

_DICE = 5
THROW, SUCCESS, OFF_TABLE = range(3)  # Each seat's RNG streams.
CHANCE_COLUMNS = _DICE + 2
"""A seat's given chance: a face for each die, then uniform numbers for the last two streams."""


@jit_inline
def column_of(purpose: int) -> int:
    return _DICE + purpose - SUCCESS


def _happens_as_given(draws: Array, seat: int, purpose: int, prob: float) -> bool:
    return bool(draws[seat, column_of(purpose)] < prob)


@jit_by_field("key", _happens_as_given)
def happens(draws: Any, seat: int, purpose: int, prob: float) -> bool:
    return uniform(draw(draws.key, 4 * seat + purpose, draws.steps)) < prob


def _throw_as_given(draws: Array, seat: int) -> int:
    digits = 0
    for place in range(_DICE - 1, -1, -1):
        digits = 6 * digits + int(np.int64(draws[seat, place]))
    return digits


@jit_by_field("key", _throw_as_given)
def throw(draws: Any, seat: int) -> int:
    """Give a number whose digits in base 6 are the faces of the five dice, from the first on."""
    return below(draw(draws.key, 4 * seat + THROW, draws.steps), 6**_DICE)
