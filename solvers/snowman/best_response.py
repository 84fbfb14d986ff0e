"""Computes the best response to a fixed two-player Snowman policy, by Gauss-Seidel value iteration.

The game is undiscounted and can go on forever, so the starting values matter. The iteration starts
from values that the responder can certainly achieve, and only raises them. Those values are 0 where
the responder can keep the game going forever, and the worst result elsewhere. So the result is a
lower bound that the returned strategy earns.

From a higher start, a loop of states that the responder can stay in would keep a value that no
strategy earns. So iterating from above gives an upper bound, which is tight only if the agent
allows no such loop.

Two shortcuts speed up the rise. Most sweeps try only a *shortlist* of the responder's options, and
`slow_pairs` solves the few long loops directly. Both add only gains that the stored actions
earn. Extrapolating the values would be unsafe, because a loop would keep any overshoot.
"""

from collections.abc import Callable

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.compiled.parallel import all_cores, thread_count
from dicegym.common.errors import NotConvergedError
from dicegym.common.progress import progress_bar
from dicegym.envs.core.game import Game
from dicegym.solvers import cache
from dicegym.solvers.grading import BestResponse, Request
from . import sweeps
from .explanation import Response, explain
from .response_round import ResponseRound
from .response_sweep import FALL, RISE
from .solution import SnowmanSolution, check_solvable
from .states import PlayerStates, count_states
from .strategy import StrategyBuilder

MAX_SWEEPS = 3000
_FULL_SWEEP_EVERY = 4  # The sweeps in between try only the shortlist.
_BYTES_PER_STATE_PAIR = 64  # Two thirds of this is for the policy of an agent that mixes.


def _remaining_change(values: list[float]) -> float:
    """Estimate how far a sequence of values is from its limit.

    This assumes that its steps keep shrinking geometrically at the latest rate.
    """
    before, last = abs(values[-2] - values[-3]), abs(values[-1] - values[-2])
    return last * last / (before - last) if last < before else last * MAX_SWEEPS


def _has_converged(change: float, values: list[float], tolerance: float, share: float) -> bool:
    """Tell whether a sweep with this largest `change` may be the last.

    No value may change by `tolerance` or more. And the value at the start of the round, whose
    history is `values`, must be within an estimated `share * tolerance` of its limit. The first
    test alone would stop far too early if the responder's way to win is slow.
    """
    return change < tolerance and _remaining_change(values) < share * tolerance


def _fall(
    game_round: ResponseRound, tolerance: float, share: float, report: Callable[[float], None]
) -> None:
    """Lower the values until they converge, or for `MAX_SWEEPS`. They stay upper bounds."""
    values = [game_round.value] * 2
    for _ in range(MAX_SWEEPS):
        report(change := game_round.sweep(FALL))
        values.append(game_round.value)
        if _has_converged(change, values, tolerance, share):
            return


def _rise(
    game_round: ResponseRound, tolerance: float, share: float, report: Callable[[float], None]
) -> float:
    """Raise the values until they converge, and return the largest change in the last sweep.

    That sweep is a full one. Tiny changes can add up to much in a long loop, so the slow pairs must
    not gain `tolerance` after it either.
    """
    values, converged = [game_round.value] * 2, False
    for done in range(MAX_SWEEPS):
        is_full = converged or done % _FULL_SWEEP_EVERY == 0
        report(change := game_round.sweep(RISE, shortlist=not is_full))
        values.append(game_round.value)
        converged = _has_converged(change, values, tolerance, share)
        if is_full:
            game_round.update_shortlist()
            if game_round.raise_slow_pairs() < tolerance and converged:
                return change
            values, converged = [game_round.value] * 2, False  # The earlier steps are outdated.
    raise NotConvergedError(
        f"the best response did not converge to a tolerance of {tolerance:g} in "
        f"{MAX_SWEEPS:,} sweeps. That can happen if only long waiting beats the agent: "
        "grade it with a larger tolerance"
    )


def check_size(game: Game) -> None:
    """Raise an error if the solver does not implement the rules, or would need too much memory."""
    check_solvable(game)
    count, points = count_states(game.rules["distance"]), game.rules["points_to_win"]
    cache.refuse_if_large(game, (_BYTES_PER_STATE_PAIR + points**2) * count**2)


def _solve_rounds(
    states: PlayerStates, request: Request, actions: Array, values: Array | None
) -> tuple[float, float, float | None]:
    """Solve the rounds from the last score backwards. Return the value, residual and upper bound.

    The responder's `actions` at each score are filled in, and so are its `values`, if given.
    """
    points = states.game.rules["points_to_win"]
    lower: dict[sweeps.Score, float] = {}
    upper: dict[sweeps.Score, float] = {}
    residual, threads = 0.0, request.threads or thread_count()
    # The errors of a game's rounds add up, so each round gets a share of the tolerance.
    share = 1 / (2 * points)
    with (
        all_cores(threads) as parallel_map,
        progress_bar("grade", points**2, request.progress) as advance,
    ):
        game_round = ResponseRound(states, parallel_map)

        def report(change: float) -> None:
            closeness = sweeps.closeness(change, request.tolerance)
            advance(len(lower) + 0.3 + 0.7 * closeness, f"residual {change:.0e}")

        for score in sweeps.scores_backwards(points):
            advance(len(lower), "asking the agent")
            game_round.read_policy(request, score, threads if request.thread_safe else 1)
            if request.upper_bound:
                game_round.start_from_above(score, upper)
                _fall(game_round, request.tolerance, share, report)
                upper[score] = game_round.value
            game_round.start_from_below(score, lower)
            residual = max(residual, _rise(game_round, request.tolerance, share, report))
            lower[score], actions[score] = game_round.value, game_round.actions()
            if values is not None:
                values[score] = game_round.values[: states.count, : states.count]
    return lower[0, 0], residual, upper.get((0, 0))


def solve_best_response(
    game: Game, request: Request
) -> BestResponse[tuple[PlayerStates, cache.Arrays]]:
    """Compute the best response to the requested policy, and explain it if that is requested.

    The result's `strategy` is the numbered states, and the arrays that the module `strategy`
    describes.
    """
    check_size(game)
    states = PlayerStates(game)
    reply, explanation = StrategyBuilder(game.rules["points_to_win"], states.count), None
    if request.explain:
        solution = SnowmanSolution(game, progress=True)  # If this is refused, no work is lost.
        response = Response(reply.choices, np.zeros(reply.choices.shape, np.float16))
        value, residual, bound = _solve_rounds(states, request, *response)
        explanation = explain(solution, request, response, request.explain)
    else:
        value, residual, bound = _solve_rounds(states, request, reply.choices, None)
    return BestResponse(value, residual, (states, reply.arrays()), bound, explanation)
