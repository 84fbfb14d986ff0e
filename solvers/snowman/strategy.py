"""The compact array form of a strategy for two-player Snowman.

`choices[my points, their points, my state, their state]` is the action to play, in one byte. Few
states need a mixed strategy. Those have the marker `MIXED` in `choices`, and are listed in three
more arrays: `mixed` has their flat indices into `choices` in ascending order, `actions` has their
actions, and `odds` has the probabilities of those actions.
"""

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.solvers.cache import Arrays
from .sweeps import Score

# Kernels read this constant.
SUPPORT = 4
"""The most actions that a strategy mixes in one state."""
MIXED = 255


class StrategyBuilder:
    """Collects a strategy one score at a time, and returns its arrays."""

    def __init__(self, points: int, states: int) -> None:
        self.choices = np.zeros((points, points, states, states), np.uint8)
        self._mixed = [
            (np.zeros(0, np.int64), np.zeros((0, SUPPORT), "u1"), np.zeros((0, SUPPORT), "f4"))
        ]

    def add(self, score: Score, actions: Array, probs: Array) -> None:
        """Add the strategy at one score. For each pair of states, the likeliest action is first."""
        mixed = probs[..., 1] > 0
        self.choices[score] = np.where(mixed, MIXED, actions[..., 0])
        first = np.ravel_multi_index((*score, 0, 0), self.choices.shape)
        self._mixed.append((first + np.flatnonzero(mixed), actions[mixed], probs[mixed]))

    def arrays(self) -> Arrays:
        places, actions, probs = map(np.concatenate, zip(*self._mixed, strict=True))
        order = np.argsort(places)
        mixed = {"mixed": places[order], "actions": actions[order], "odds": probs[order]}
        return {"choices": self.choices, **mixed}
