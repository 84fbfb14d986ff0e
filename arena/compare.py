"""Two agents on the same dice against the same rivals: is one really better?"""

import math
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any, Unpack

from dicegym.agents.loading import bind_opponents, names_of_opponents
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.jit import Array
from dicegym.common.notices import keeps_warnings
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.kwargs import AnyKwargs
from dicegym.solvers.solve import check_solvable, solve
from .entrants import games_or_default, load_players, named
from .intervals import Interval, Z, mean_interval, rate_interval
from .match import MAX_GAMES, allows_illegal, play_match, warn_of_cut_off_games
from .regret import play_and_grade

_Z_OF_POWER = 0.841621  # For 80%.


@dataclass(frozen=True)
class Comparison:
    """How much better the first agent is than the second. Intervals are at 95%.

    Attributes:
        game: The game's name.
        rules: The rules that it was played by.
        seed: The seed of the dice.
        games: How many each agent played.
        agents: Their names.
        against: The names of their rivals, seat by seat.
        measure: `"win_share"`. In solitaire `"expected_score"`, which is the optimum less the
            regret, or `"mean_score"` under rules that are too large to solve.
        values: Each agent's.
        difference: The first's less the second's.
        difference_ci: Its interval, over the episode seeds that they shared.
        variance: That of `difference`, times `games`.
        warnings: Those of this comparison.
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
        """Count the games that such a comparison needs to show a true gain.

        A comparison of a few hundred games gives too high a count.

        Args:
            gain: In the units of `difference`.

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
        for _ in range(40):  # A win share's interval has added results, which cost more seeds.
            squares = seeds * variance
            seeds = (Z * math.sqrt(squares + added) + _Z_OF_POWER * math.sqrt(squares)) / abs(gain)
        return max(math.ceil(seeds), 2) * seats

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@keeps_warnings
def compare(
    game: str,
    agent: Any,
    other: Any,
    games: int | None = None,
    seed: int = 0,
    *,
    against: Any = None,
    transfer: bool = False,
    progress: bool = False,
    **kwargs: Unpack[AnyKwargs],
) -> Comparison:
    """Play two agents on the same dice against the same rivals, and give their difference.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agent: In any form that `load_agent` takes.
        other: Likewise.
        games: For each of the two, as for `match`.
        seed: Decides the dice, and the choices of built-in agents.
        against: The rival in all other seats, or a list with one for each. The default is
            `heuristic`.
        transfer: Accept agents and rivals that were trained with other rules.
        progress: Show a progress bar on stderr.
        **kwargs: As for `match`. A table has two seats unless `against` or `num_players`
            says otherwise.

    Returns:
        The difference in win share, or in solitaire in points, with its interval.

    Raises:
        InputError: An agent does not fit the game, or solitaire is given rivals.
    """
    if isinstance(against, list | tuple):
        kwargs.setdefault("num_players", len(against) + 1)
    config = EnvConfig.from_kwargs(game, kwargs)
    env, seats = EnvDescription.of_config(config), config.game.num_players
    players, names = load_players(named([agent, other], None), env, kwargs, transfer)
    if seats == 1 and against is not None:
        raise InputError("solitaire has no rivals: leave out against")
    against = config.game.spec.default_opponent if against is None else against
    rivals = bind_opponents(against, env, transfer)
    rival_names = names_of_opponents(against, seats - 1)
    games = checks.integer("games", games_or_default(games, players + rivals), 2 * seats, MAX_GAMES)
    seed = checks.integer("seed", seed, 0)
    solution = _solution(config) if seats == 1 else None

    def by_seed(player: Any, name: str) -> Array:
        if solution:
            _, _, regrets = play_and_grade(
                *(config, solution, player, name, range(games), seed, progress),
                allow_illegal=allows_illegal(kwargs),
            )
            return solution.value - regrets  # type: ignore[no-any-return]
        result = play_match(
            *(config, [player, *rivals], [name, *rival_names], games, seed, progress),
            allow_illegal=allows_illegal(kwargs),
        )
        warn_of_cut_off_games(result)
        means: Array = (
            (result.win_shares if rivals else result.scores)[:, 0].reshape(-1, seats).mean(1)
        )
        return means

    first, second = map(by_seed, players, names)
    gaps = first - second
    if rivals:  # Its added results keep the interval honest where the two seldom differ.
        interval = [2 * bound - 1 for bound in rate_interval((gaps + 1) / 2)]
        variance = (gaps.var() * len(gaps) + Z**2) / (len(gaps) + Z**2)
    else:
        low, high = config.game.score_range()
        interval, variance = mean_interval(gaps, (low - high, high - low)), gaps.var(ddof=1)
    return Comparison(
        game=env.name,
        rules=config.game.rules,
        seed=seed,
        games=len(gaps) * seats,
        agents=names,
        against=rival_names,
        measure="win_share" if rivals else "expected_score" if solution else "mean_score",
        values=[float(first.mean()), float(second.mean())],
        difference=float(gaps.mean()),
        difference_ci=interval,
        variance=float(variance * seats),
    )


def _solution(config: EnvConfig) -> Any:
    try:
        check_solvable(config.game)
    except InputError:
        return None
    return solve(config.game.spec.id, progress=True, **config.game.rules)
