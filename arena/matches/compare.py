"""A paired comparison of two agents, with common random numbers and the same rivals."""

import math
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any, Unpack

from dicegym.agents.opponents import bind_opponents
from dicegym.agents.sources import AgentSource
from dicegym.arena.grades.regret import Solution, play_and_grade, solution_of
from dicegym.arena.intervals import Interval, Z, mean_interval, rate_interval
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import keeps_warnings
from dicegym.envs.core.game import Game
from dicegym.envs.seating.bound_agent import BoundAgent
from dicegym.solvers.solve import check_solvable
from .entrants import bind_entrants, describe_own_game, named
from .plan import MAX_GAMES, MatchKwargs, MatchPlan
from .play import play_match
from .results import warn_of_cut_off_games

_Z_OF_POWER = 0.841621
"""The 80% point of the normal distribution."""


@dataclass(frozen=True)
class Comparison:
    """How much better the first agent is than the second. Intervals are at 95%.

    Attributes:
        game: The game's name.
        rules: The rules that it was played by.
        seed: The seed of the dice.
        games: The number of games that each agent played.
        agents: The names of the two agents.
        against: The names of their rivals, seat by seat.
        measure: `"win_share"`. In solitaire `"expected_score"`, which is the optimum minus the
            regret, or `"mean_score"` under rules that are too large to solve.
        values: Each agent's value of that measure.
        difference: The first value minus the second.
        difference_ci: Its interval, from the paired differences on each episode seed.
        variance: The variance of `difference`, times `games`.
        warnings: The warnings of this comparison.
    """

    game: str
    rules: dict[str, Any]
    seed: int
    games: int
    agents: list[str]
    against: list[str]
    measure: str
    values: list[float]
    difference: float
    difference_ci: Interval
    variance: float
    warnings: list[str] = field(default_factory=list)

    def games_needed(self, gain: float) -> int:
        """Estimate how many games such a comparison needs to detect a difference of `gain`.

        If this comparison had only a few hundred games, the estimate is too high.

        Args:
            gain: The true difference to detect, in the units of `difference`.

        Returns:
            The games of each agent, for a power of 80% in a two-sided test at 5%.
        """
        if isinstance(gain, bool) or not (isinstance(gain, Real) and 0 < abs(gain) < math.inf):
            raise invalid_value("gain", gain, "a number other than 0")
        if self.against and abs(gain) >= 1:
            raise invalid_value("gain", gain, "a win share below 1, such as 0.01 for one point")
        seats = len(self.against) + 1
        variance, added = self.variance / seats, Z**2 if self.against else 0.0
        seeds = variance * ((Z + _Z_OF_POWER) / gain) ** 2
        # A win share's interval has pseudo-counts, which cost more seeds. Iterate to a fixed point.
        for _ in range(40):
            squares = seeds * variance
            seeds = (Z * math.sqrt(squares + added) + _Z_OF_POWER * math.sqrt(squares)) / abs(gain)
        return max(math.ceil(seeds), 2) * seats

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@keeps_warnings
def compare(
    game: str,
    agent: AgentSource,
    other: AgentSource,
    games: int | None = None,
    seed: int = 0,
    *,
    against: AgentSource = None,
    transfer: bool = False,
    progress: bool = False,
    **kwargs: Unpack[MatchKwargs],
) -> Comparison:
    """Play two agents with the same seeds against the same rivals, and give their difference.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agent: In any form that `load_agent` takes.
        other: The agent that it is compared with.
        games: The number of games for each of the two agents, as for `match`.
        seed: Decides the dice, and the choices of built-in agents.
        against: The rival in all other seats, or a list with one for each. The default is
            `heuristic`.
        transfer: Accept agents and rivals that were trained with other rules.
        progress: Show a progress bar on stderr.
        **kwargs: As for `match`. There are two players unless `against` or `num_players`
            says otherwise.

    Returns:
        The difference in win share, or in solitaire in points, with its interval.

    Raises:
        InputError: An agent does not fit the game, or solitaire is given rivals.
    """
    if isinstance(against, list | tuple):
        kwargs.setdefault("num_players", len(against) + 1)
    env = describe_own_game(game, kwargs)
    played, seats = env.own_config.game, env.num_players
    pair = bind_entrants(named([agent, other], None), env, kwargs, transfer)
    if seats == 1 and against is not None:
        raise InputError("solitaire has no rivals: leave out against")
    against = played.spec.default_opponent if against is None else against
    rivals = bind_opponents(against, env, transfer)
    plan = MatchPlan.of([*pair, *rivals], games, seed, progress, kwargs)
    checks.integer("games", plan.games, 2 * seats, MAX_GAMES)  # An interval needs two seeds.
    solution = _solution_if_solvable(played) if seats == 1 else None

    def by_seed(player: BoundAgent) -> Array:
        if solution:
            return solution.value - play_and_grade(env, solution, player, plan).regrets
        result = play_match(env, [player, *rivals], plan)
        warn_of_cut_off_games(result)
        values = result.win_shares if rivals else result.scores
        means: Array = values[:, 0].reshape(-1, seats).mean(1)
        return means

    first, second = map(by_seed, pair)
    gaps = first - second
    if rivals:
        # The pseudo-counts of this interval keep it wide enough if the two agents seldom differ.
        interval = [2 * bound - 1 for bound in rate_interval((gaps + 1) / 2)]
        variance = (gaps.var() * len(gaps) + Z**2) / (len(gaps) + Z**2)
    else:
        low, high = played.score_range()
        interval, variance = mean_interval(gaps, (low - high, high - low)), gaps.var(ddof=1)
    return Comparison(
        game=env.name,
        rules=played.rules,
        seed=plan.seed,
        games=len(gaps) * seats,
        agents=[each.name for each in pair],
        against=[rival.name for rival in rivals],
        measure="win_share" if rivals else "expected_score" if solution else "mean_score",
        values=[float(first.mean()), float(second.mean())],
        difference=float(gaps.mean()),
        difference_ci=interval,
        variance=float(variance * seats),
    )


def _solution_if_solvable(game: Game) -> Solution | None:
    try:
        check_solvable(game)
    except InputError:
        return None
    return solution_of(game)
