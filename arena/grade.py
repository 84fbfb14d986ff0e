"""An agent's distance from perfect play."""

from numbers import Real
from typing import Any, Literal, Unpack, overload

from dicegym.agents.loading import name_of, resolve
from dicegym.common import checks
from dicegym.common.errors import invalid_value
from dicegym.common.notices import keeps_warnings, warn
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.kwargs import AnyRules
from dicegym.solvers.solve import solve, solved_game
from .exploitability import TOLERANCE, ExploitabilityGrade, grade_exploitability
from .match import MAX_GAMES
from .regret import RegretGrade, grade_regret


class _Options(AnyRules, total=False):
    features: str
    transfer: bool
    progress: bool
    tolerance: float
    upper_bound: bool


@overload
def grade(
    game: Literal["qwixx"],
    agent: Any,
    games: int = ...,
    seed: int = ...,
    **kwargs: Unpack[_Options],
) -> RegretGrade: ...
@overload
def grade(
    game: Literal["snowman"],
    agent: Any,
    games: int = ...,
    seed: int = ...,
    **kwargs: Unpack[_Options],
) -> ExploitabilityGrade: ...
@overload
def grade(
    game: str, agent: Any, games: int = ..., seed: int = ..., **kwargs: Unpack[_Options]
) -> Any: ...
@keeps_warnings
def grade(
    game: str,
    agent: Any,
    games: int = 10_000,
    seed: int = 0,
    *,
    features: str = "full",
    transfer: bool = False,
    progress: bool = False,
    tolerance: float = TOLERANCE,
    upper_bound: bool = False,
    **rules: Any,
) -> RegretGrade | ExploitabilityGrade:
    """Measure an agent's regret in solitaire Qwixx, or its exploitability in two-player Snowman.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agent: In any form that `load_agent` takes. For Snowman it needs `probabilities`.
        games: How many games of Qwixx to play. Snowman's grade is computed, not sampled.
        seed: Decides those games' dice.
        features: What an agent of your own is shown.
        transfer: Accept an agent that was trained with other rules.
        progress: Show a progress bar on stderr.
        tolerance: About how far an exploitability may fall short, from 0.00001 to 0.1.
        upper_bound: Also bound the exploitability from above, which takes longer.
        **rules: The game's rules.

    Returns:
        A `RegretGrade` for a solitaire game, else an `ExploitabilityGrade`.

    Raises:
        InputError: The game is not solved under these rules, or the agent does not fit it.
    """
    config = EnvConfig.of(solved_game(game, rules), features=features)
    checks.integer("games", games, 1, MAX_GAMES)
    checks.integer("seed", seed, 0)
    if not (isinstance(tolerance, Real) and 1e-5 <= tolerance <= 0.1):
        raise invalid_value("tolerance", tolerance, "a number from 0.00001 to 0.1")
    checks.flag("upper_bound", upper_bound)
    player, name = resolve(agent, config.game, transfer=transfer), name_of(agent)
    if config.game.num_players > 1:
        if (games, seed) != (10_000, 0):
            warn("games and seed have no effect on exploitability, which is computed, not sampled")
        accuracy: dict[str, Any] = {"tolerance": float(tolerance), "upper_bound": upper_bound}
        return grade_exploitability(config, player, name, progress=progress, **accuracy)
    if tolerance != TOLERANCE or upper_bound:
        warn("tolerance and upper_bound have no effect on regret, which is sampled")
    solution = solve(game, progress=True, **rules)
    return grade_regret(config, solution, player, name, games, seed, progress)
