"""Checking that a user's observations are observations that the game can produce.

Each observation is decoded into a state, which is then observed again. Only an observation that the
rules can produce comes back unchanged.
"""

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from .game import Game

_ROUNDING = 1e-5
_CAUSES = "Is it from a game with other rules, or was it changed by a wrapper?"


def check_decoded(
    game: Game, given: Array, states: Array, possible: Array, called: str, first_row: int = 0
) -> Array:
    """Check the `given` observations against the `states` that were decoded from them.

    This raises for the first row that differs from the observation of its state, or else for the
    first row whose state the game cannot reach, as the boolean array `possible` says. In error
    messages, `called` is the name of the game, and rows are numbered from `first_row`.

    Returns the observer's action masks.
    """
    seen, masks = game.observe(states, given.shape[1])
    if not (same := np.abs(seen - given) <= _ROUNDING).all():
        row, column = np.argwhere(~same)[0].tolist()
        field = next(name for name, at in game.layout("full").items() if column < at.stop)
        raise InputError(
            f"observations[{first_row + row}] is not of {called}: column {column} "
            f"({field}) is {given[row, column]:g}, and the nearest position would show "
            f"{seen[row, column]:g}. {_CAUSES}"
        )
    if not possible.all():
        raise InputError(
            f"observations[{first_row + possible.argmin()}] shows a position that {called} "
            f"cannot reach. {_CAUSES}"
        )
    return masks
