"""The best response to a known two-player Snowman policy, by modified policy iteration.

Iteration starts from a value that can surely be had, and only rises: 0 where the responder can
keep the game going for ever, and -1 elsewhere. From any higher start, a loop that the responder
is free to stay in would keep a value that no strategy earns.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.errors import InputError
from dicegym.common.jit import Array, jit_inline, kernel
from dicegym.common.notices import warn
from dicegym.common.parallel import all_cores
from dicegym.common.progress import progress_bar
from dicegym.envs.core.game import Game
from dicegym.envs.snowman import transitions
from dicegym.solvers import cache
from dicegym.solvers.cache import Arrays
from . import sweeps
from .solution import check_solvable
from .states import Moves, States, count_states
from .strategy import StrategyBuilder

MAX_SWEEPS = 3000
_SEARCH_EVERY = 4  # The sweeps between only follow the best options so far, which is cheaper.
_SLACK = 1e-6  # Without it, rounding could swap a way forward for a loop of the same value.
_NEGLIGIBLE = 1e-9


class BestResponse(NamedTuple):
    value: float
    residual: float
    states: States
    strategy: Arrays


class _Policy(NamedTuple):
    """`probs[state, starts[opponent] + option]`: the policy against the responder's state."""

    probs: Array
    starts: Array


@jit_inline
def _option_value(expected: Array, mine: Any, theirs: Array, probs: Array) -> float:
    """Both waiting repeats the state, so that case is left out and the rest scaled up."""
    total = weight = 0.0
    for option in range(len(theirs)):
        if probs[option] > 0 and not (mine.waits and theirs[option].waits):
            total += probs[option] * sweeps.payoff(expected, mine, theirs[option])
            weight += probs[option]
    return total / weight if weight > 0 else 0.0


@kernel
def _update(
    states: Array,
    moves: Moves,
    expected: Array,
    values: Array,
    policy: _Policy,
    choices: Array,
    search: bool,
    stalling: bool,
) -> float:
    """With `stalling`, a value is 0 if the round need never end, and -1 otherwise."""
    change = 0.0
    for state in states:
        for opponent in range(len(moves.options)):
            if stalling and values[state, opponent] < 0:
                continue
            probs = policy.probs[state, policy.starts[opponent] :]
            theirs = moves.options[opponent, : sweeps.option_count(moves, opponent, state)]
            best = _option_value(
                expected, moves.options[state, choices[state, opponent]], theirs, probs
            )
            if search and not (stalling and best == 0):
                for option in range(sweeps.option_count(moves, state, opponent)):
                    value = _option_value(expected, moves.options[state, option], theirs, probs)
                    if value > best + _SLACK or (stalling and value == 0):
                        best, choices[state, opponent] = value, option
            if stalling and best < 0:
                best = -1.0
            change = max(change, abs(best - values[state, opponent]))
            values[state, opponent] = best
    return change


@kernel
def _gather(probabilities: Array, masks: Array, option_of: Array, probs: Array) -> None:
    """Add up one state's actions by option. An illegal action waits, which is option 0."""
    for state in range(len(masks)):
        for option in range(probs.shape[1]):
            probs[state, option] = 0
        for action in range(masks.shape[1]):
            if probabilities[state, action] > _NEGLIGIBLE:
                option = option_of[action] if masks[state, action] else 0
                probs[state, option] += probabilities[state, action]


def _query_policy(
    probabilities: Callable[..., Any],
    states: States,
    score: sweeps.Score,
    policy: _Policy,
    features: str,
) -> None:
    """Fill in the policy of an agent in seat 0, whose points are `score[1]`."""
    engine, count = states.engine, states.count
    engine.states["score"][:, :2] = score[::-1]
    transitions.seat_players(engine.states, 1, states.players)
    for own, player in enumerate(states.players):
        probs = policy.probs[:, policy.starts[own] : policy.starts[own + 1]]
        if probs.shape[1] == 1:
            probs[:] = 1
            continue
        transitions.seat_players(engine.states, 0, [player])
        engine.write_observations(engine.all_env_ids)
        masks = engine.out.masks[:, 0].copy()
        observations = engine.out.observations[:, 0, : states.game.size(features)].copy()
        answer = np.asarray(probabilities(observations, masks.copy()), np.float64)
        if answer.shape != masks.shape or not (
            answer.min() >= 0 and np.abs(answer.sum(1) - 1).max() < 1e-3
        ):
            raise InputError(
                f"the agent's probabilities must be {count} rows of {masks.shape[1]} numbers, "
                "none negative, that add up to 1 in each row"
            )
        _gather(answer, masks, states.option_of[own], probs)


def _modified_policy_iteration(
    sweep: Callable[[bool, bool], float], report: Callable[[float], None]
) -> float:
    change = 2.0
    for number in range(MAX_SWEEPS):
        search = number % _SEARCH_EVERY == 0
        latest = sweep(search, False)
        if search:
            report(change := latest)
            if change < sweeps.TOLERANCE:
                break
    else:
        warn(f"the best response did not converge in {MAX_SWEEPS} sweeps: its value is too low")
    return change


def check_size(game: Game) -> None:
    check_solvable(game)
    count, points = count_states(game.rules["distance"]), game.rules["points_to_win"]
    cache.refuse_if_large(game, sweeps.Sweeper.bytes_needed(count) + (40 + points**2) * count**2)


def solve_best_response(
    game: Game, probabilities: Callable[..., Any], features: str, progress: bool
) -> BestResponse:
    check_size(game)
    count, points = count_states(game.rules["distance"]), game.rules["points_to_win"]
    states = States(game)
    starts = np.cumsum([0, *states.moves.counts[:, 1]])
    policy = _Policy(np.zeros((count, starts[-1]), np.float32), starts)
    reply = StrategyBuilder(points, count)
    choices = np.zeros((count, count), np.uint8)
    round_values: dict[sweeps.Score, float] = {}
    residual = 0.0
    with all_cores() as parallel_map, progress_bar("grade", points**2, progress) as advance:
        sweeper = sweeps.Sweeper(states, parallel_map)

        def sweep(search: bool, stalling: bool) -> float:
            return sweeper.sweep(_update, policy, choices, search, stalling)

        def report(change: float) -> None:
            advance(
                len(round_values) + 0.3 + 0.7 * sweeps.closeness(change), f"residual {change:.0e}"
            )

        for score in sweeps.scores_backwards(points):
            advance(len(round_values), "asking the agent")
            _query_policy(probabilities, states, score, policy, features)
            sweeper.values.fill(-1)
            sweeper.values[:count, :count] = 0
            sweeper.begin()
            while sweep(True, True):
                pass
            sweeps.fill_arrivals(sweeper.values, score, points, round_values)
            sweeper.begin()
            residual = max(residual, _modified_policy_iteration(sweep, report))
            round_values[score] = float(sweeper.values[states.start, states.start])
            reply.choices[score] = np.take_along_axis(states.moves.options["action"], choices, 1)
    return BestResponse(round_values[0, 0], residual, states, reply.arrays())
