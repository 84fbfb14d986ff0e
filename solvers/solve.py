"""Solving a game, by whichever solver its description names."""

from collections.abc import Mapping
from typing import Any

from dicegym.common.errors import InputError
from dicegym.common.imports import import_object
from dicegym.envs.core.game import Game, make_game
from dicegym.envs.core.registry import GAMES, GameSpec, Solver, find_spec


def solver_of(spec: GameSpec) -> Solver:
    if spec.solver is None:
        solved = ", ".join(name for name, other in GAMES.items() if other.solver)
        raise InputError(f"{spec.id} has no solver. These games have one: {solved}")
    return spec.solver


def solved_game(name: str, rules: Mapping[str, Any]) -> Game:
    """The game with the number of players that it is solved for."""
    num_players = solver_of(spec := find_spec(name)).num_players
    if (given := rules.get("num_players", num_players)) != num_players:
        raise InputError(f"{spec.id} is solved for num_players={num_players} only, not {given}")
    return make_game(name, **{**rules, "num_players": num_players})


def solve(game: str, *, progress: bool = False, **rules: Any) -> Any:
    solved = solved_game(game, rules)
    return import_object(solver_of(solved.spec).solution)(solved, progress)
