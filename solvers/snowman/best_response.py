"""The best response to a known two-player Snowman policy, by Gauss-Seidel value iteration.

Iteration starts from a value that can surely be had, and only rises: 0 where the responder can
keep the game going for ever, and the worst result elsewhere. From any higher start, a loop that
the responder is free to stay in would keep a value that no strategy earns. So iteration from above
gives an upper bound, which is tight only where the agent leaves no such loop.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from dicegym.common.errors import NotConvergedError
from dicegym.common.parallel import all_cores, thread_count
from dicegym.common.progress import progress_bar
from dicegym.envs.core.game import Game
from dicegym.solvers import cache
from dicegym.solvers.grading import BestResponse, Request
from . import sweeps
from .response_round import Round
from .response_sweep import FALL, RISE
from .solution import check_solvable
from .states import States, count_states
from .strategy import StrategyBuilder

MAX_SWEEPS = 3000
_BYTES_A_PAIR = 64  # Of states. The policy of an agent that mixes takes two thirds of it.


def _still_to_come(values: list[float]) -> float:
    """How far they would yet move, if their steps went on shrinking at the last rate."""
    before, last = abs(values[-2] - values[-3]), abs(values[-1] - values[-2])
    return last * last / (before - last) if last < before else last * MAX_SWEEPS


def _iterate(
    game_round: Round, mode: int, tolerance: float, share: float, report: Callable[[float], None]
) -> float:
    """Sweep until the values have settled, and return the last sweep's largest change.

    No value may change by `tolerance`, and the start's must seem within a `share` of it from its
    limit. The first alone would stop far short where the responder's way to win is slow.
    Values that fall are upper bounds wherever they stop, so only rising ones must settle.
    """
    values = [game_round.value] * 2
    for _ in range(MAX_SWEEPS):
        report(change := game_round.sweep(mode))
        values.append(game_round.value)
        if change < tolerance and _still_to_come(values) < share * tolerance:
            return change
    if mode == RISE:
        raise NotConvergedError(
            f"the best response did not converge to a tolerance of {tolerance:g} in "
            f"{MAX_SWEEPS:,} sweeps, as when an agent is beaten only by long waiting: "
            "grade it with a larger tolerance"
        )
    return change


def check_size(game: Game) -> None:
    check_solvable(game)
    count, points = count_states(game.rules["distance"]), game.rules["points_to_win"]
    cache.refuse_if_large(game, (_BYTES_A_PAIR + points**2) * count**2)


def solve_best_response(game: Game, request: Request) -> BestResponse:
    """Its `strategy` is the numbered states and their arrays."""
    check_size(game)
    states, points = States(game), game.rules["points_to_win"]
    reply = StrategyBuilder(points, states.count)
    lower: dict[sweeps.Score, float] = {}
    upper: dict[sweeps.Score, float] = {}
    residual, threads = 0.0, request.threads or thread_count()
    share = 1 / (2 * points)  # The rounds' errors add up.
    with (
        all_cores(threads) as parallel_map,
        ThreadPoolExecutor(threads) as pool,
        progress_bar("grade", points**2, request.progress) as advance,
    ):
        game_round = Round(states, parallel_map)

        def report(change: float) -> None:
            closeness = sweeps.closeness(change, request.tolerance)
            advance(len(lower) + 0.3 + 0.7 * closeness, f"residual {change:.0e}")

        for score in sweeps.scores_backwards(points):
            advance(len(lower), "asking the agent")
            game_round.ask(request, score, pool.map if request.thread_safe else map)
            if request.upper_bound:
                game_round.start_from_above(score, upper)
                _iterate(game_round, FALL, request.tolerance, share, report)
                upper[score] = game_round.value
            game_round.start_from_below(score, lower)
            residual = max(residual, _iterate(game_round, RISE, request.tolerance, share, report))
            lower[score], reply.choices[score] = game_round.value, game_round.actions()
    return BestResponse(lower[0, 0], residual, (states, reply.arrays()), upper.get((0, 0)))
