"""An agent's distance from perfect play."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, Unpack, overload

from dicegym.agents.loading import bind
from dicegym.agents.sources import name_of, trained_on
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import keeps_warnings
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.config import EnvConfig
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import find_spec
from dicegym.envs.kwargs import AnyRules
from dicegym.solvers.solve import refuse_time_limit, solve, solved_game, solver_of
from .entrants import DEFAULT_GAMES, games_or_default
from .estimate import ESTIMATED_GAMES, EstimatedGrade, judge_of, play_and_estimate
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
    *,
    num_players: Literal[2, 3, 4, 5],
    features: str = ...,
    transfer: bool = ...,
    progress: bool = ...,
) -> EstimatedGrade: ...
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
) -> RegretGrade | EstimatedGrade | ExploitabilityGrade:
    """Measure how far an agent is from perfect play.

    In solitaire Qwixx that is its regret, and in two-player Snowman its exploitability. In Qwixx
    with `num_players` from 2 to 5, it is the win share that the agent gives away against `expert`,
    as `expert` estimates it.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agent: In any form that `load_agent` takes. For Snowman it needs `probabilities`.
        games: How many games of Qwixx to play: by default 10,000 in solitaire and else 1,000, but
            a `TextAgent` needs it. Snowman's grade is computed, not sampled.
        seed: Decides those games' dice. The default is 0.
        features: What an agent of your own is shown.
        transfer: Accept an agent that was trained with other rules.
        progress: Show a progress bar on stderr.
        tolerance: About how far an exploitability may fall short, from 0.00001, the default,
            to 0.1.
        upper_bound: Also bound the exploitability from above, which takes longer.
        **rules: The game's rules. If none are given, a run, a file or a model is graded under
            the rules of its training, with the same number of players.

    Returns:
        A `RegretGrade`, an `EstimatedGrade` or an `ExploitabilityGrade`.

    Raises:
        InputError: The game is not solved under these rules and `expert` does not know them,
            the agent does not fit, an argument is for another kind of grade, or the best response
            does not converge.
    """
    config = EnvConfig.of(graded_game(game, rules, agent, transfer), features=features)
    refuse_time_limit(config.game)
    checks.flag("upper_bound", upper_bound)
    env = EnvDescription.of_config(config)
    judge = judge_of(config.game) if is_estimated(config.game) else None
    player, name = bind(agent, env, transfer=transfer), name_of(agent)
    if config.game.num_players > 1 and not judge:
        if games is not None or seed is not None:
            raise InputError("exploitability is computed, not sampled: leave out games and seed")
        tolerance = TOLERANCE if tolerance is None else tolerance
        if not (isinstance(tolerance, Real) and TOLERANCE <= tolerance <= 0.1):
            raise invalid_value("tolerance", tolerance, "a number from 0.00001 to 0.1")
        accuracy: dict[str, Any] = {"tolerance": float(tolerance), "upper_bound": upper_bound}
        return grade_exploitability(config, player, name, progress=progress, **accuracy)
    if tolerance is not None or upper_bound:
        raise InputError("this grade is sampled, not computed: leave out tolerance and upper_bound")
    games = games_or_default(games, [player], ESTIMATED_GAMES if judge else DEFAULT_GAMES)
    games = checks.integer("games", games, 1, MAX_GAMES)
    seed = checks.integer("seed", 0 if seed is None else seed, 0)
    if judge:
        return play_and_estimate(config, judge, player, name, games, seed, progress)
    solution = solve(game, progress=True, **config.game.rules)
    return play_and_grade(config, solution, player, name, range(games), seed, progress)[0]


def graded_game(name: str, rules: Mapping[str, Any], agent: Any, transfer: bool) -> Game:
    """Make the game in which the agent is graded.

    Unless rules are given, they are those that the agent was trained with. An agent that records
    none is graded with the number of players that the game is solved for.
    """
    spec = find_spec(name)
    own = trained_on(agent, spec)
    if own and (own["game"], own["env_version"]) == (spec.name, spec.version):
        # With `transfer`, the caller asks for other rules than the agent's: here the defaults.
        keeps_all = rules.keys() <= {"num_players"} and not (transfer or own.get("rule_variations"))
        kept = own["rules"].keys() - {"max_cycles"} if keeps_all else {"num_players"}
        rules = {**{key: value for key, value in own["rules"].items() if key in kept}, **rules}
    if spec.estimator and "num_players" in rules:
        return make_game(name, **rules)
    return solved_game(name, rules)


def is_estimated(game: Game) -> bool:
    return bool(game.spec.estimator) and game.num_players != solver_of(game.spec).num_players
