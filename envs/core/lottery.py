"""An opponent that is drawn anew for each game and seat, as the dispatcher knows it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dicegym.common.jit import Array


def mixed_with_seed(uniforms: Array, seed: int | None) -> Array:
    """Turn numbers in [0, 1) into other such numbers, which also depend on an agent's own seed."""
    if seed is None:
        return uniforms
    offset, first, second = np.random.SeedSequence(seed).generate_state(3, np.uint64) | np.uint64(1)
    bits = ((uniforms * 2.0**53).astype(np.uint64) + offset) * first
    bits = (bits ^ (bits >> np.uint64(32))) * second
    mixed: Array = (bits >> np.uint64(11)) / 2.0**53
    return mixed


class Lottery:
    """One of `members` plays each whole game. A member that is `None` is the learner itself."""

    members: Sequence[Any]
    names: Sequence[str]
    weights: Sequence[float]
    own_seed: int | None = None

    def draw(self, lots: Array) -> Array:
        """Pick a member for each number in [0, 1)."""
        bounds = np.cumsum(self.weights)[:-1] / sum(self.weights)
        return np.searchsorted(bounds, mixed_with_seed(lots, self.own_seed), "right")
