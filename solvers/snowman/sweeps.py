"""Value iteration over one round of two-player Snowman, for any way of choosing moves.

Values are the first player's, in an array indexed by the two players' states.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dicegym.common.jit import Array, Record, jit_inline, kernel
from .states import Moves, States

Score = tuple[int, int]
TOLERANCE = 1e-5
"""Iteration stops once no value changes by this much in a sweep."""


def closeness(change: float, tolerance: float = TOLERANCE) -> float:
    """How far iteration has come, from 0 to 1. The change falls geometrically."""
    return float(np.log(min(max(change, tolerance), 1)) / np.log(tolerance))


@jit_inline
def payoff(expected: Array, mine: Record, theirs: Record) -> float:
    """The value of a pair of options."""
    value = float(expected[mine.after, theirs.after])
    if mine.flicks:
        value += theirs.hit_prob * (expected[mine.after, theirs.after_hit] - value)
    if theirs.flicks:
        if_hit = float(expected[mine.after_hit, theirs.after])
        if mine.flicks:
            if_hit += theirs.hit_prob * (expected[mine.after_hit, theirs.after_hit] - if_hit)
        value += mine.hit_prob * (if_hit - value)
    return value


@jit_inline
def option_count(moves: Moves, state: int, opponent: int) -> int:
    return int(moves.counts[state, moves.can_be_hit[opponent]])


@kernel
def _average_over_theirs(states: Array, moves: Moves, values: Array, halfway: Array) -> None:
    for state in states:
        row = values[state]
        for after in range(halfway.shape[1]):
            total = np.float32(0)
            for entry in range(np.uint64(moves.starts[after]), np.uint64(moves.starts[after + 1])):
                total += moves.probs[entry] * row[moves.targets[entry]]
            halfway[state, after] = total


@kernel
def average_rows(afterstates: Array, moves: Moves, table: Array, means: Array) -> None:
    """From a row for each of the first player's states, make one for each afterstate."""
    for after in afterstates:
        row = means[after]
        for theirs in range(len(row)):
            row[theirs] = 0
        for entry in range(moves.starts[after], moves.starts[after + 1]):
            probs, source = moves.probs[entry], table[moves.targets[entry]]
            for theirs in range(len(row)):
                row[theirs] += probs * source[theirs]


def scores_backwards(points_to_win: int) -> list[Score]:
    """All scores, each after those that it can lead to."""
    points = range(points_to_win)
    return sorted(((mine, theirs) for mine in points for theirs in points), key=sum, reverse=True)


def fill_arrivals(
    values: Array, score: Score, points_to_win: int, round_values: Mapping[Score, float]
) -> None:
    """Where somebody reaches the Pole, the game is over, or worth the next round's value."""
    places: tuple[Any, ...] = (slice(-2), -2, -1)  # For 0, 1 and 2 points.
    for mine, row in enumerate(places, score[0]):
        for theirs, column in enumerate(places, score[1]):
            won, lost = mine >= points_to_win, theirs >= points_to_win
            if (mine, theirs) != score:
                values[row, column] = won - lost if won or lost else round_values[mine, theirs]


class Sweeper:
    def __init__(self, states: States, parallel_map: Callable[..., list[Any]]) -> None:
        self._moves = states.moves
        self._stages = states.stages()
        self._parallel_map = parallel_map
        afterstates = len(states.moves.starts) - 1
        self.values = np.zeros((states.count + 2, states.count + 2), np.float32)
        self._halfway = np.zeros((states.count + 2, afterstates), np.float32)
        self._expected = np.zeros((afterstates, afterstates), np.float32)

    @staticmethod
    def bytes_needed(states: int) -> int:
        afterstates = 2.2 * states
        return int(4 * (states**2 + states * afterstates + afterstates**2))

    def begin(self) -> None:
        """Call after writing to `values`."""
        self._refresh(np.arange(len(self.values)))

    def sweep(self, update: Callable[..., float], *arguments: Any) -> float:
        """Update every value once, and return the largest change.

        `update(states, moves, expected, values, *arguments)` does some of the rows. The order
        is Gauss-Seidel: stages near the Pole go first, and the others use their new values.
        """
        moves, change = self._moves, 0.0
        for states, afterstates in self._stages:
            self._parallel_map(average_rows, afterstates, moves, self._halfway, self._expected)
            changes = self._parallel_map(
                update, states, moves, self._expected, self.values, *arguments
            )
            change = max(change, *changes)
            self._refresh(states)
        return change

    def _refresh(self, states: Array) -> None:
        self._parallel_map(_average_over_theirs, states, self._moves, self.values, self._halfway)
