"""The sweeps of value iteration over one round of two-player Snowman, at a fixed score.

`values[mine, theirs]` is the first player's value for a pair of player states. A backup needs
`expected`, the mean value for each pair of afterstates. The players move independently, so that
mean is taken in two cheap steps: first over the opponent's afterstate, which gives the array
`halfway`, and then over the first player's.
"""

from collections.abc import Callable, Mapping

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_inline, kernel
from dicegym.common.compiled.parallel import ParallelMap
from .states import Moves, PlayerStates

Score = tuple[int, int]
"""The points of the two players."""
TOLERANCE = 1e-5
"""Iteration stops once no value changes by this much in a sweep."""


def closeness(change: float, tolerance: float = TOLERANCE) -> float:
    """Estimate the progress of the iteration from 0 to 1, for a progress bar.

    The largest `change` of a sweep falls geometrically, so its logarithm is used.
    """
    return float(np.log(min(max(change, tolerance), 1)) / np.log(tolerance))


@jit_inline
def payoff(expected: Array, mine: Record, theirs: Record) -> float:
    """Return the expected value of a pair of options, averaged over whether each flick hits."""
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
    """Return the number of options in a state. Flicking counts only if the opponent can be hit."""
    return int(moves.counts[state, moves.can_be_hit[opponent]])


@kernel
def _average_over_theirs(states: Array, moves: Moves, values: Array, halfway: Array) -> None:
    """For each of these states, average its row of `values` over each opposing afterstate."""
    for state in states:
        row = values[state]
        for after in range(halfway.shape[1]):
            total = np.float32(0)
            for entry in range(np.uint64(moves.starts[after]), np.uint64(moves.starts[after + 1])):
                total += moves.probs[entry] * row[moves.targets[entry]]
            halfway[state, after] = total


@kernel
def average_rows(afterstates: Array, moves: Moves, table: Array, means: Array) -> None:
    """For each of these afterstates, write the weighted mean of its states' rows of `table`."""
    for after in afterstates:
        row = means[after]
        for theirs in range(len(row)):
            row[theirs] = 0
        for entry in range(moves.starts[after], moves.starts[after + 1]):
            probs, source = moves.probs[entry], table[moves.targets[entry]]
            for theirs in range(len(row)):
                row[theirs] += probs * source[theirs]


def scores_backwards(points_to_win: int) -> list[Score]:
    """List the scores of unfinished games, each after all scores that it can lead to."""
    points = range(points_to_win)
    return sorted(((mine, theirs) for mine in points for theirs in points), key=sum, reverse=True)


def fill_arrivals(
    values: Array, score: Score, points_to_win: int, round_values: Mapping[Score, float]
) -> None:
    """Write the values of the pairs of states in which a player has reached the Pole.

    Those are the last two rows and columns of `values`. Such a pair is worth the game's result if
    someone has won, and otherwise the value of a new round at the new score.
    """
    # The states that score 0, 1 and 2 points.
    places: tuple[slice | int, ...] = (slice(-2), -2, -1)
    for mine, row in enumerate(places, score[0]):
        for theirs, column in enumerate(places, score[1]):
            won, lost = mine >= points_to_win, theirs >= points_to_win
            if (mine, theirs) != score:
                values[row, column] = won - lost if won or lost else round_values[mine, theirs]


class Sweeper:
    """Holds the `values` of one round, and sweeps over them with a given backup kernel."""

    def __init__(self, states: PlayerStates, parallel_map: ParallelMap) -> None:
        self._moves = states.moves
        self._stages = states.stages()
        self._parallel_map = parallel_map
        afterstates = len(states.moves.starts) - 1
        self.values = np.zeros((states.count + 2, states.count + 2), np.float32)
        self._halfway = np.zeros((states.count + 2, afterstates), np.float32)
        self._expected = np.zeros((afterstates, afterstates), np.float32)

    @staticmethod
    def bytes_needed(states: int) -> int:
        """Estimate the memory of its arrays, for this many states of one player."""
        afterstates = 2.2 * states
        return int(4 * (states**2 + states * afterstates + afterstates**2))

    def begin(self) -> None:
        """Prepare for sweeping. Call this after writing to `values` from outside."""
        self._refresh(np.arange(len(self.values)))

    def sweep(self, update: Callable[..., float], *arguments: Array) -> float:
        """Update every value once, and return the largest change.

        The kernel `update(states, moves, expected, values, *arguments)` backs up the rows `states`,
        and returns its largest change. The order is Gauss-Seidel: the stages nearest to the Pole go
        first, and later stages use the new values.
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
        """Recompute the rows of `halfway` for states whose values have changed."""
        self._parallel_map(_average_over_theirs, states, self._moves, self.values, self._halfway)
