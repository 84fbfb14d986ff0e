"""Computes the equilibrium of two-player Snowman by Shapley iteration.

Shapley iteration is value iteration for zero-sum games with simultaneous moves. Each state's new
value is the value of a matrix game, whose entries are the expected values after each pair of
options. Here the row player (`mine`) maximizes, and the column player (`theirs`) minimizes. Scores
are solved one at a time, from the end of the game backwards.

A *stand-off* is a state in which whoever moves first loses value, so both players prefer to wait.
If both wait, the state repeats, and plain iteration would keep whatever value the state had first.
So that entry of the matrix is set to the state's own value times a discount just below 1, and the
resulting equation is solved. Endless play is then worth 0, and the player who leads has to break
the stand-off.
"""

import numpy as np

from dicegym.common.compiled.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.common.compiled.parallel import all_cores
from dicegym.common.progress import progress_bar
from dicegym.envs.core.game import Game
from dicegym.envs.snowman.rules import WAIT
from dicegym.solvers.cache import Arrays
from dicegym.solvers.matrix_games import MATRIX_GAME, MAX_SIZE, solve_matrix
from . import sweeps
from .states import Moves, PlayerStates, count_states
from .strategy import SUPPORT, StrategyBuilder

MAX_SWEEPS = 2000
_STAND_OFF_DISCOUNT = 1 - 1e-4
# The lowest probability with which the leader moves in each tick of a stand-off.
_MIN_MOVE_PROB = 0.02
_SLACK = 1e-7  # An option must gain this much to count as better.

_WORK = np.dtype([*MATRIX_GAME, ("rows", "i8", MAX_SIZE), ("columns", "i8", MAX_SIZE)], align=True)
"""One thread's matrix game. `rows` and `columns` list the options that are in the matrix so far."""


@jit_inline
def _entry(expected: Array, mine: Record, theirs: Record, stand_off: float) -> float:
    """Return the payoff of a pair of options, which is `stand_off` if both players wait."""
    return stand_off if mine.waits and theirs.waits else sweeps.payoff(expected, mine, theirs)


@jit_inline
def _saddle_value(expected: Array, mine: Array, theirs: Array, row: int, column: int) -> float:
    """Return the payoff of a pair of options if it is a saddle point, and otherwise NaN.

    At a saddle point, neither player gains by switching to another option.
    """
    move, reply = mine[row], theirs[column]
    value = best = worst = _entry(expected, move, reply, 0.0)
    stand_off = _STAND_OFF_DISCOUNT * value
    # Only the first option can wait and only the last can flick, so the others need no such checks.
    for end in (0, -1):
        best = max(best, _entry(expected, mine[end], reply, stand_off))
        worst = min(worst, _entry(expected, move, theirs[end], stand_off))
    for other in mine[1:-1]:
        plain = expected[other.after, reply.after]
        best = max(best, sweeps.payoff(expected, other, reply) if reply.flicks else plain)
    for other in theirs[1:-1]:
        plain = expected[move.after, other.after]
        worst = min(worst, sweeps.payoff(expected, move, other) if move.flicks else plain)
    return value if best <= value + _SLACK and worst >= value - _SLACK else np.nan


@jit_function
def _double_oracle(
    work: Record, expected: Array, mine: Array, theirs: Array, size: sweeps.Score, stand_off: float
) -> tuple[float, sweeps.Score]:
    """Solve a state's matrix game without building the whole matrix.

    Start with the first `size` rows and columns that `work` lists, and solve that small game. Then
    add each player's best response among all options, and repeat until neither player has a better
    one. Return the value and the final size. The strategies are left in `work`.
    """
    rows, columns = size
    while True:
        for row in range(rows):
            for column in range(columns):
                pair = mine[work.rows[row]], theirs[work.columns[column]]
                work.payoffs[row, column] = _entry(expected, pair[0], pair[1], stand_off)
        value = solve_matrix(work, rows, columns)
        best, new_row, worst, new_column = value + _SLACK, -1, value - _SLACK, -1
        for other in range(len(mine)):
            mean = 0.0
            for column in range(columns):
                reply = theirs[work.columns[column]]
                mean += work.column_probs[column] * _entry(expected, mine[other], reply, stand_off)
            if mean > best:
                best, new_row = mean, other
        for other in range(len(theirs)):
            mean = 0.0
            for row in range(rows):
                move = mine[work.rows[row]]
                mean += work.row_probs[row] * _entry(expected, move, theirs[other], stand_off)
            if mean < worst:
                worst, new_column = mean, other
        grown = (
            _add_option(work.rows, rows, new_row),
            _add_option(work.columns, columns, new_column),
        )
        if grown == (rows, columns):
            return value, grown
        rows, columns = grown


@jit_inline
def _add_option(listed: Array, count: int, option: int) -> int:
    """Append `option` to the list unless it is -1 or already there. Return the new count."""
    for place in range(count):
        if listed[place] == option:
            return count
    if option >= 0:
        listed[count] = option
    return count + (option >= 0)


@jit_inline
def _wait_prob(options: Array, listed: Array, probs: Array, count: int) -> float:
    """Return the probability of waiting, for a strategy `probs` over the listed options."""
    total = 0.0
    for place in range(count):
        total += probs[place] * options[listed[place]].waits
    return total


@jit_function
def _solve_state(
    work: Record, expected: Array, mine: Array, theirs: Array, guess: float
) -> tuple[float, sweeps.Score]:
    """Solve a state's matrix game, and return its value and the size of the final matrix.

    If both players can wait, one entry of the matrix depends on the game's own value, so that value
    is a fixed point. Newton's method finds it, starting from `guess`. The derivative of the value
    with respect to that entry is the probability that both players wait. If a Newton step leaves
    the interval that is known to hold the fixed point, the interval is bisected instead.
    """
    low, high, size, value = -1.0, 1.0, (1, 1), guess
    for _ in range(60):
        stand_off = _STAND_OFF_DISCOUNT * guess
        value, size = _double_oracle(work, expected, mine, theirs, size, stand_off)
        repeats = _wait_prob(mine, work.rows, work.row_probs, size[0])
        repeats *= _wait_prob(theirs, work.columns, work.column_probs, size[1])
        fixed = (value - repeats * stand_off) / (1 - repeats * _STAND_OFF_DISCOUNT)
        if abs(fixed - guess) < _SLACK or not (mine[0].waits and theirs[0].waits):
            break
        low, high = (guess, high) if value > guess else (low, guess)
        guess = fixed if low < fixed < high else (low + high) / 2
    return value, size


@jit_inline
def _record_strategy(
    listed: Array, probs: Array, count: int, options: Array, actions: Array, kept: Array
) -> None:
    """Write a player's `SUPPORT` likeliest actions and their probabilities, likeliest first.

    They go into `actions` and `kept`. The entries of `probs` that were written are set to 0.
    """
    for place in range(SUPPORT):
        likeliest = _likeliest(probs, count)
        actions[place], kept[place] = options[listed[likeliest]].action, probs[likeliest]
        probs[likeliest] = 0


@jit_inline
def _likeliest(probs: Array, count: int) -> int:
    """Return the index of the highest of the first `count` probabilities."""
    best = 0
    for place in range(count):
        best = place if probs[place] > probs[best] else best
    return best


@kernel
def _update(
    states: Array,
    moves: Moves,
    expected: Array,
    values: Array,
    saddles: Array,
    workspaces: Array,
    actions: Array,
    probs: Array,
) -> float:
    """Back up the values of these states against every opposing state. Return the largest change.

    `saddles` remembers both players' likeliest options in each pair of states. They usually still
    form a saddle point, and then no matrix game has to be solved. Both players' strategies are
    written to `actions` and `probs`, unless those arrays are empty.
    """
    # Each thread gets different states, so its first state picks a workspace of its own.
    work, change = workspaces[states[0] % len(workspaces)], 0.0
    for state in states:
        for opponent in range(len(moves.options)):
            mine = moves.options[state, : sweeps.option_count(moves, state, opponent)]
            theirs = moves.options[opponent, : sweeps.option_count(moves, opponent, state)]
            saddle = saddles[state, opponent]
            work.rows[0], work.columns[0], size = saddle[0], saddle[1], (1, 1)
            work.row_probs[0] = work.column_probs[0] = 1.0
            value = _saddle_value(expected, mine, theirs, saddle[0], saddle[1])
            if np.isnan(value):
                value, size = _solve_state(work, expected, mine, theirs, values[state, opponent])
                saddle[0] = work.rows[_likeliest(work.row_probs, size[0])]
                saddle[1] = work.columns[_likeliest(work.column_probs, size[1])]
            change = max(change, abs(value - values[state, opponent]))
            values[state, opponent] = value
            if len(actions):
                here, there = (0, state, opponent), (1, opponent, state)
                _record_strategy(
                    work.rows, work.row_probs, size[0], mine, actions[here], probs[here]
                )
                _record_strategy(
                    work.columns, work.column_probs, size[1], theirs, actions[there], probs[there]
                )
    return change


def _limit_waiting(actions: Array, probs: Array, leads: Array) -> None:
    """Make the leader move with a probability of at least `_MIN_MOVE_PROB` where it mixes.

    In some stand-offs, the leader does better the more rarely it moves. The env has a time limit,
    so such a strategy would let the opponent run out the clock.
    """
    slow = (
        leads
        & (actions[..., 0] == WAIT)
        & (probs[..., 0] > 1 - _MIN_MOVE_PROB)
        & (probs[..., 1] > 0)
    )
    moving = probs[slow][:, 1:]
    probs[slow, 1:] = moving * (_MIN_MOVE_PROB / moving.sum(1, keepdims=True))
    probs[slow, 0] = 1 - _MIN_MOVE_PROB


def bytes_needed(game: Game) -> int:
    """Estimate the memory that `solve` needs."""
    states, points = count_states(game.rules["distance"]), game.rules["points_to_win"]
    # The result's bytes for each pair of states: the values, and the strategy.
    kept = 2 * points * (points + 1) + 2 * points**2
    return int(sweeps.Sweeper.bytes_needed(states) + (kept + 10 * SUPPORT + 2) * states**2)


def solve(game: Game, progress: bool) -> Arrays:
    """Solve the game, and return the arrays to cache.

    They hold the values at each score at which the first player is not behind, the strategy at
    every score, and the largest residual. The values at the other scores follow by symmetry.
    """
    states, points = PlayerStates(game), game.rules["points_to_win"]
    count = states.count
    scores = [score for score in sweeps.scores_backwards(points) if score[0] >= score[1]]
    policy = StrategyBuilder(points, count)
    saddles = np.zeros((count, count, 2), np.uint8)
    work = np.zeros(64, _WORK)
    solved: Arrays = {}
    round_values: dict[sweeps.Score, float] = {}
    residual = 0.0
    with all_cores() as parallel_map, progress_bar("solve", len(scores), progress) as advance:
        sweeper = sweeps.Sweeper(states, parallel_map)
        for done, score in enumerate(scores):
            sweeper.values.fill(0)
            sweeps.fill_arrivals(sweeper.values, score, points, round_values)
            sweeper.begin()
            actions = np.zeros((2, count, count, SUPPORT), np.uint8)
            probs = np.zeros(actions.shape, np.float32)
            for _ in range(MAX_SWEEPS):
                change = sweeper.sweep(_update, saddles, work, actions[:0], probs[:0])
                if change < sweeps.TOLERANCE:
                    break
                advance(
                    done + sweeps.closeness(change),
                    f"score {score[0]}-{score[1]}, residual {change:.0e}",
                )
            residual = max(residual, sweeper.sweep(_update, saddles, work, actions, probs))
            lead = sweeper.values[:count, :count]
            _limit_waiting(actions[0], probs[0], lead > 0)
            _limit_waiting(actions[1], probs[1], lead.T < 0)
            policy.add(score, actions[0], probs[0])
            value = float(sweeper.values[states.start, states.start])
            if score[0] == score[1]:
                # A level score is worth 0 by symmetry. The computed value is only numerical error.
                value = 0.0
            else:
                policy.add(score[::-1], actions[1], probs[1])
            round_values[score[::-1]], round_values[score] = -value, value
            solved[f"values-{score[0]}-{score[1]}"] = sweeper.values.copy()
    return {**solved, **policy.arrays(), "residual": np.array(residual)}
