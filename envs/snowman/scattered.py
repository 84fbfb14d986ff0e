"""Random mid-game states, so that training also covers states that self-play rarely reaches.

A best response leads an agent into such states, for example by keeping a snowball that any good
player would have flicked at once. The weights below favor the states in which most is at stake.
"""

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.envs.core.game import Game
from .rules import DICE, FACES, WHOLE

_HEIGHT_WEIGHTS = np.array([1, 1, 2, 4])
_FACE_WEIGHTS = {"wild": 1.5, "snowball": 2.5, "arrow": 2.5, "spent": 0.5}
"""The weights of the loose dice. Each piece of the snowman has the weight 1."""
_WILD_IN_STACK = 1 / 3


def scatter(game: Game, states: Array, rng: np.random.Generator) -> None:
    """Turn the `states` of new games into random states, drawing each player independently."""
    shape, seats = (len(states), game.num_players), slice(game.num_players)
    height = rng.choice(WHOLE + 1, shape, p=_HEIGHT_WEIGHTS / _HEIGHT_WEIGHTS.sum())
    is_wild = rng.random((*shape, WHOLE)) < _WILD_IN_STACK
    progress = rng.integers(game.rules["distance"], size=shape) * (height == WHOLE)

    weights = np.array([_FACE_WEIGHTS.get(face, 1) for face in FACES])
    has_pushed = progress > 0  # Such a player holds an arrow.
    loose = rng.multinomial(DICE - height - has_pushed, weights / weights.sum())
    loose[..., FACES.index("arrow")] += has_pushed

    states["height"][:, seats], states["progress"][:, seats] = height, progress
    states["wilds"][:, seats] = (is_wild @ (1 << np.arange(WHOLE))) % (1 << height)
    states["loose"][:, seats, : len(FACES)] = loose
    states["score"][:, seats] = rng.integers(game.rules["points_to_win"], size=shape)
