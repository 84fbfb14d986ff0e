"""An agent's distance from perfect play."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, Unpack, overload

from dicegym.agents.binding import bind
from dicegym.agents.sources import AgentSource, trained_on
from dicegym.arena.matches.entrants import describe_own_game
from dicegym.arena.matches.plan import (
    DEFAULT_GAMES,
    MATCH_OPTIONS,
    MatchOptions,
    MatchPlan,
    RulesAndOptions,
    rules_in,
)
from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.notices import keeps_warnings
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import find_spec
from dicegym.solvers.grading import MAX_TOLERANCE, TOLERANCE, Sample
from dicegym.solvers.solve import refuse_time_limit, solved_game, solver_of
from .estimate import ESTIMATED_GAMES, EstimatedGrade, judge_of, play_and_estimate
from .exploitability import ExploitabilityGrade, grade_exploitability
from .regret import RegretGrade, play_and_grade, solution_of


class _Options(RulesAndOptions, total=False):
    features: str
    transfer: bool
    progress: bool
    tolerance: float | None
    upper_bound: bool
    explain: bool


@overload
def grade(  # type: ignore[overload-overlap] # Without `num_players`, solitaire is assumed.
    game: Literal["qwixx"],
    agent: AgentSource,
    games: int | None = ...,
    seed: int | None = ...,
    *,
    num_players: Literal[2, 3, 4, 5],
    features: str = ...,
    transfer: bool = ...,
    progress: bool = ...,
    explain: bool = ...,
    **options: Unpack[MatchOptions],
) -> EstimatedGrade: ...
@overload
def grade(
    game: Literal["qwixx"],
    agent: AgentSource,
    games: int | None = ...,
    seed: int | None = ...,
    **kwargs: Unpack[_Options],
) -> RegretGrade: ...
@overload
def grade(
    game: Literal["snowman"],
    agent: AgentSource,
    games: int | None = ...,
    seed: int | None = ...,
    **kwargs: Unpack[_Options],
) -> ExploitabilityGrade: ...
@overload
def grade(
    game: str,
    agent: AgentSource,
    games: int | None = ...,
    seed: int | None = ...,
    **kwargs: Unpack[_Options],
) -> Any: ...
@keeps_warnings
def grade(
    game: str,
    agent: AgentSource,
    games: int | None = None,
    seed: int | None = None,
    *,
    features: str = "full",
    transfer: bool = False,
    progress: bool = False,
    tolerance: float | None = None,
    upper_bound: bool = False,
    explain: bool = False,
    **rules: object,
) -> RegretGrade | EstimatedGrade | ExploitabilityGrade:
    """Measure how far an agent is from perfect play.

    In solitaire Qwixx that is its regret, and in two-player Snowman its exploitability. In Qwixx
    with `num_players` from 2 to 5, it is the win share that the agent gives away against `expert`,
    as `expert` estimates it.

    An exploitability is computed on all cores, but an agent of your own is called only from the
    calling thread.

    Args:
        game: `"qwixx"` or `"snowman"`.
        agent: In any form that `load_agent` takes. For Snowman it needs `probabilities`.
        games: How many games of Qwixx to play: by default 10,000 in solitaire and otherwise 1,000.
            A `TextAgent` has no default. Snowman's grade is computed, not sampled, and only its
            explanation plays games: by default 10,000.
        seed: Decides those games' dice. The default is 0.
        features: What an agent of your own is shown.
        transfer: Accept an agent that was trained with other rules.
        progress: Show a progress bar on stderr.
        tolerance: About how far an exploitability may fall short, from 0.00001, the default,
            to 0.1.
        upper_bound: Also bound the exploitability from above, which takes longer.
        explain: Split an exploitability by the kind of mistake, and show typical ones. That needs
            the game's solution, which is computed if it is not in the cache. Qwixx's grades always
            come with their explanation.
        **rules: The game's rules. If none are given, a run, a file or a model is graded under
            the rules of its training, with the same number of players. A sampled grade also takes
            the options of `match`, such as `illegal`.

    Returns:
        A `RegretGrade`, an `EstimatedGrade` or an `ExploitabilityGrade`.

    Raises:
        InputError: The game is not solved under these rules and `expert` does not know them,
            the agent does not fit, an argument is for another kind of grade, or the best response
            does not converge.
    """
    graded = graded_game(game, rules_in(rules), agent, transfer)
    refuse_time_limit(graded)
    checks.flag("upper_bound", upper_bound)
    checks.flag("explain", explain)
    options = {key: rules[key] for key in MATCH_OPTIONS if key in rules}
    env = describe_own_game(game, graded.rules | options | {"features": features})
    judge = judge_of(graded) if is_estimated(graded) else None
    bound = bind(agent, env, transfer=transfer)
    if graded.num_players > 1 and not judge:
        if options or (not explain and (games is not None or seed is not None)):
            unused = " and ".join(options or ["games", "seed"])
            raise InputError(f"exploitability is computed, not sampled: leave out {unused}")
        tolerance = TOLERANCE if tolerance is None else tolerance
        if not (isinstance(tolerance, Real) and TOLERANCE <= tolerance <= MAX_TOLERANCE):
            raise invalid_value("tolerance", tolerance, "a number from 0.00001 to 0.1")
        plan = MatchPlan.of([], games, 0 if seed is None else seed, progress, {})
        return grade_exploitability(
            env,
            bound,
            tolerance=float(tolerance),
            upper_bound=upper_bound,
            explain=Sample(plan.games, plan.seed) if explain else None,
            progress=progress,
        )
    if tolerance is not None or upper_bound:
        raise InputError("this grade is sampled, not computed: leave out tolerance and upper_bound")
    default_games, seed = ESTIMATED_GAMES if judge else DEFAULT_GAMES, 0 if seed is None else seed
    plan = MatchPlan.of([bound], games, seed, progress, options, default_games)
    if judge:
        return play_and_estimate(env, judge, bound, plan)
    return play_and_grade(env, solution_of(graded), bound, plan).grade


def graded_game(name: str, rules: Mapping[str, object], agent: AgentSource, transfer: bool) -> Game:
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
    """Tell whether a judge grades this game, since it is not solved for this many players."""
    return bool(game.spec.estimator) and game.num_players != solver_of(game.spec).num_players
