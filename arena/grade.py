"""An agent's distance from perfect play."""

from numbers import Real
from typing import Any, Literal, Unpack, overload

from dicegym.agents.loading import bind
from dicegym.agents.sources import name_of
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import keeps_warnings
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.kwargs import AnyRules
from dicegym.solvers.solve import refuse_time_limit, solve, solved_game
from .entrants import games_or_default
from .exploitability import TOLERANCE, ExploitabilityGrade, grade_exploitability
from .match import MAX_GAMES
from .regret import RegretGrade, play_and_grade


class _Options(AnyRules, total=False):
    features: str
    transfer: bool
    progress: bool
    tolerance: float | None
    upper_bound: bool


@overload
def grade(
    game: Literal["qwixx"],
    agent: Any,
    games: int | None = ...,
    seed: int | None = ...,
    **kwargs: Unpack[_Options],
) -> RegretGrade: ...
@overload
def grade(
    game: Literal["snowman"],
    agent: Any,
    games: int | None = ...,
    seed: int | None = ...,
    **kwargs: Unpack[_Options],
) -> ExploitabilityGrade: ...
@overload
def grade(
    game: str,
    agent: Any,
    games: int | None = ...,
    seed: int | None = ...,
    **kwargs: Unpack[_Options],
) -> Any: ...
@keeps_warnings
def grade(
    game: str,
    agent: Any,
    games: int | None = None,
    seed: int | None = None,
    *,
    features: str = "full",
    transfer: bool = False,
    progress: bool = False,
    tolerance: float | None = None,
    upper_bound: bool = False,
    **rules: Any,
) -> RegretGrade | ExploitabilityGrade:
    """Measure an agent's regret in solitaire Qwixx, or its exploitability in two-player Snowman.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agent: In any form that `load_agent` takes. For Snowman it needs `probabilities`.
        games: How many games of Qwixx to play: by default 10,000, but a `TextAgent` needs it.
            Snowman's grade is computed, not sampled.
        seed: Decides those games' dice. The default is 0.
        features: What an agent of your own is shown.
        transfer: Accept an agent that was trained with other rules.
        progress: Show a progress bar on stderr.
        tolerance: About how far an exploitability may fall short, from 0.00001, the default,
            to 0.1.
        upper_bound: Also bound the exploitability from above, which takes longer.
        **rules: The game's rules.

    Returns:
        A `RegretGrade` for a solitaire game, else an `ExploitabilityGrade`.

    Raises:
        InputError: The game is not solved under these rules, the agent does not fit it, an
            argument is for the other game's grade, or the best response does not converge.
    """
    config = EnvConfig.of(solved_game(game, rules), features=features)
    refuse_time_limit(config.game)
    checks.flag("upper_bound", upper_bound)
    env = EnvDescription.of_config(config)
    player, name = bind(agent, env, transfer=transfer), name_of(agent)
    if config.game.num_players > 1:
        if games is not None or seed is not None:
            raise InputError("exploitability is computed, not sampled: leave out games and seed")
        tolerance = TOLERANCE if tolerance is None else tolerance
        if not (isinstance(tolerance, Real) and TOLERANCE <= tolerance <= 0.1):
            raise invalid_value("tolerance", tolerance, "a number from 0.00001 to 0.1")
        accuracy: dict[str, Any] = {"tolerance": float(tolerance), "upper_bound": upper_bound}
        return grade_exploitability(config, player, name, progress=progress, **accuracy)
    if tolerance is not None or upper_bound:
        raise InputError("regret is sampled, not computed: leave out tolerance and upper_bound")
    games = checks.integer("games", games_or_default(games, [player]), 1, MAX_GAMES)
    seed = checks.integer("seed", 0 if seed is None else seed, 0)
    solution = solve(game, progress=True, **rules)
    return play_and_grade(config, solution, player, name, range(games), seed, progress)[0]
