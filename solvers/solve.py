"""The public `solve` function, which runs the solver that a game's `GameSpec` names."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from dicegym.common.errors import InputError
from dicegym.common.imports import import_object
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import GAMES, GameSpec, Solver, find_spec
from dicegym.envs.kwargs import AnyRules, QwixxRules, SnowmanRules

if TYPE_CHECKING:
    from dicegym.solvers.qwixx.solution import QwixxSolution
    from dicegym.solvers.snowman.solution import SnowmanSolution


def solver_of(spec: GameSpec) -> Solver:
    """Return a game's solver, or raise an error that lists the games that have one."""
    if spec.solver is None:
        solved = ", ".join(name for name, other in GAMES.items() if other.solver)
        raise InputError(f"{spec.id} has no solver. These games have one: {solved}")
    return spec.solver


def solved_game(name: str, rules: Mapping[str, Any]) -> Game:
    """Make the game with these rules and the number of players that its solver handles."""
    num_players = solver_of(spec := find_spec(name)).num_players
    if (given := rules.get("num_players", num_players)) != num_players:
        raise InputError(f"{spec.id} is solved for num_players={num_players} only, not {given}")
    return make_game(name, **{**rules, "num_players": num_players})


def refuse_time_limit(game: Game) -> None:
    """Raise an error if `max_cycles` was changed, since the solvers ignore the time limit."""
    if game.rules.get("max_cycles") != game.default_rules.get("max_cycles"):
        raise InputError("exact values assume that there is no time limit: leave out max_cycles")


def check_solvable(game: Game) -> None:
    """Raise an error if the game's solver cannot handle its rules, without starting to solve."""
    import_object(solver_of(game.spec).solution).check(game)


@overload
def solve(
    game: Literal["qwixx"], *, progress: bool = ..., **rules: Unpack[QwixxRules]
) -> "QwixxSolution": ...
@overload
def solve(
    game: Literal["snowman"], *, progress: bool = ..., **rules: Unpack[SnowmanRules]
) -> "SnowmanSolution": ...
@overload
def solve(game: str, *, progress: bool = ..., **rules: Unpack[AnyRules]) -> Any: ...
def solve(game: str, *, progress: bool = False, **rules: Any) -> Any:
    """Solve solitaire Qwixx or two-player Snowman, or read the solution from the cache.

    The cache is the folder that the environment variable `DICEGYM_CACHE` names. If that variable is
    not set, the user's cache folder is used.

    The solution that was used last also stays in memory, so a series of grades reads it only once.
    `observe_rules` changes no value, and needs no solution of its own.

    Args:
        game: `"qwixx"` or `"snowman"`.
        progress: Show a progress bar on stderr.
        **rules: The game's rules.

    Returns:
        The solution. Its `value` is the value at the start of the game. Its methods
        `position_value` and `action_values` evaluate a position, and `state_values` and `q_values`
        evaluate a batch of observations.

    Raises:
        InputError: The game has no solver, or is too large to solve under these rules.
    """
    solved = solved_game(game, rules)
    refuse_time_limit(solved)
    return import_object(solver_of(solved.spec).solution)(solved, progress)
