"""The equilibrium of two-player Snowman: Shapley iteration, with a matrix game in every state.

When both players wait, nothing changes, and plain iteration would keep whatever value such a state
had first. Here that entry of the matrix is the state's own value, slightly discounted, and solved
for. So the player who leads has to break a stand-off, and endless play is worth 0.
"""

import numpy as np

from dicegym.common.jit import Array, Record, jit_function, jit_inline, kernel
from dicegym.common.parallel import all_cores
from dicegym.common.progress import progress_bar
from dicegym.envs.core.game import Game
from dicegym.envs.snowman.rules import WAIT
from dicegym.solvers.cache import Arrays
from dicegym.solvers.matrix_games import MATRIX_GAME, MAX_SIZE, solve_matrix
from . import sweeps
from .states import Moves, States, count_states
from .strategy import SUPPORT, StrategyBuilder

MAX_SWEEPS = 2000
_STAND_OFF_DISCOUNT = 1 - 1e-4
_HASTE = 0.02  # The least probability that the leader moves in a tick of a stand-off.
_SLACK = 1e-7  # An option must gain this much to count as better.

_WORK = np.dtype([*MATRIX_GAME, ("rows", "i8", MAX_SIZE), ("columns", "i8", MAX_SIZE)], align=True)


@jit_inline
def _entry(expected: Array, mine: Record, theirs: Record, stand_off: float) -> float:
    return stand_off if mine.waits and theirs.waits else sweeps.payoff(expected, mine, theirs)


@jit_inline
def _saddle_value(expected: Array, mine: Array, theirs: Array, row: int, column: int) -> float:
    """The value if neither player gains by leaving this pair of options, else NaN."""
    move, reply = mine[row], theirs[column]
    value = best = worst = _entry(expected, move, reply, 0.0)
    stand_off = _STAND_OFF_DISCOUNT * value
    # Only a first option can wait and only a last can flick. The rest are plain look-ups.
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
    """Solve the game of the options listed in `work`, adding best responses while any gains."""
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
        grown = _add(work.rows, rows, new_row), _add(work.columns, columns, new_column)
        if grown == (rows, columns):
            return value, grown
        rows, columns = grown


@jit_inline
def _add(listed: Array, count: int, option: int) -> int:
    for place in range(count):
        if listed[place] == option:
            return count
    if option >= 0:
        listed[count] = option
    return count + (option >= 0)


@jit_inline
def _wait_prob(options: Array, listed: Array, probs: Array, count: int) -> float:
    total = 0.0
    for place in range(count):
        total += probs[place] * options[listed[place]].waits
    return total


@jit_function
def _solve_state(
    work: Record, expected: Array, mine: Array, theirs: Array, guess: float
) -> tuple[float, sweeps.Score]:
    """Find the value that the stand-off entry must have, by Newton's method within a bracket."""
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
def _note(
    listed: Array, probs: Array, count: int, options: Array, actions: Array, kept: Array
) -> None:
    """Write down a player's likeliest actions, in falling order."""
    for place in range(SUPPORT):
        likeliest = _likeliest(probs, count)
        actions[place], kept[place] = options[listed[likeliest]].action, probs[likeliest]
        probs[likeliest] = 0


@jit_inline
def _likeliest(probs: Array, count: int) -> int:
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
    """`saddles` remembers each state's likeliest options. Empty `actions` record no policy."""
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
                _note(work.rows, work.row_probs, size[0], mine, actions[here], probs[here])
                _note(
                    work.columns, work.column_probs, size[1], theirs, actions[there], probs[there]
                )
    return change


def _hurry(actions: Array, probs: Array, leads: Array) -> None:
    """In some stand-offs the leader does best by moving ever more rarely, which no clock allows."""
    slow = leads & (actions[..., 0] == WAIT) & (probs[..., 0] > 1 - _HASTE) & (probs[..., 1] > 0)
    moving = probs[slow][:, 1:]
    probs[slow, 1:] = moving * (_HASTE / moving.sum(1, keepdims=True))
    probs[slow, 0] = 1 - _HASTE


def bytes_needed(game: Game) -> int:
    states, points = count_states(game.rules["distance"]), game.rules["points_to_win"]
    kept = (
        2 * points * (points + 1) + 2 * points**2
    )  # Values, and actions with their probabilities.
    return int(sweeps.Sweeper.bytes_needed(states) + (kept + 10 * SUPPORT + 2) * states**2)


def solve(game: Game, progress: bool) -> Arrays:
    """Values for each score at which the first player does not trail, and the whole policy."""
    states, points = States(game), game.rules["points_to_win"]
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
            _hurry(actions[0], probs[0], lead > 0)
            _hurry(actions[1], probs[1], lead.T < 0)
            policy.add(score, actions[0], probs[0])
            value = float(sweeper.values[states.start, states.start])
            if score[0] == score[1]:
                value = 0.0  # By symmetry; what is computed there is the iteration's error.
            else:
                policy.add(score[::-1], actions[1], probs[1])
            round_values[score[::-1]], round_values[score] = -value, value
            solved[f"values-{score[0]}-{score[1]}"] = sweeper.values.copy()
    return {**solved, **policy.arrays(), "residual": np.array(residual)}
