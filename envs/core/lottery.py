"""An opponent that is drawn anew for each game and seat, as the dispatcher knows it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dicegym.common.jit import Array


class Lottery:
    """One of `members` plays each whole game. A member that is `None` is the learner itself."""

    members: Sequence[Any]
    names: Sequence[str]
    weights: Sequence[float]

    def draw(self, lots: Array) -> Array:
        """Pick a member for each number in [0, 1)."""
        bounds = np.cumsum(self.weights)[:-1] / sum(self.weights)
        return np.searchsorted(bounds, lots, "right")
