"""The values of positions and actions in two-player Snowman."""

from typing import Any

import numpy as np

from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.envs.core.engine import Engine
from dicegym.envs.core.game import FinishedGameError, Game
from dicegym.envs.core.positions import Position
from dicegym.envs.snowman import transitions
from dicegym.solvers import cache
from . import shapley
from .states import States
from .sweeps import Score, scores_backwards

FOLLOWED_RULES = {"distance", "points_to_win", "topple", "fumble", "fetch"}
FOLLOWED_RULES |= {"hit_standing", "hit_moving", "flick_off", "throw_off"}


def check_solvable(game: Game) -> None:
    cache.refuse_other_rules(game, FOLLOWED_RULES)
    if game.num_players != 2:
        raise InputError(f"snowman is solved for num_players=2 only, not {game.num_players}")


class SnowmanSolution:
    """Two-player Snowman, solved. Values are seat 0's: +1 for a sole win, -1 for a loss."""

    def __init__(self, game: Game, progress: bool = False) -> None:
        self.check(game)
        self.arrays = cache.cached(game, lambda: shapley.solve(game, progress))
        self.states = States(game)
        self.rules = game.rules
        self.residual = float(self.arrays["residual"])
        """The largest change of any value in the solver's last sweep."""
        start = self.states.start
        self.round_values = {
            f"{mine}-{theirs}": (
                0.0 if mine == theirs else float(self._values((mine, theirs))[start, start])
            )
            for mine, theirs in sorted(scores_backwards(game.rules["points_to_win"]))
        }
        """The value at the start of a round, for each score. A level one is 0, by symmetry."""
        self.value = self.round_values["0-0"]

    @staticmethod
    def check(game: Game) -> None:
        """Refuse rules that cannot be solved."""
        check_solvable(game)
        cache.refuse_if_large(game, shapley.bytes_needed(game))

    def position_value(self, position: Position) -> float:
        """Give the value of a position.

        Args:
            position: As from `position()`, or a file that holds one.

        Returns:
            Seat 0's expected result in equilibrium, from -1 to 1. For a finished game, its result.
        """
        try:
            _, players, values = self._read(position)
        except FinishedGameError as finished:
            mine, theirs = (score >= self.rules["points_to_win"] for score in finished.scores)
            return float(mine - theirs)
        return float(values[self.states.number(players[0]), self.states.number(players[1])])

    def action_values(self, position: Position) -> Array:
        """Give the value of each pair of actions.

        Args:
            position: As from `position()`, or a file that holds one.

        Returns:
            Seat 0's payoff matrix, shaped (42, 42), NaN where an action is illegal.
        """
        engine, players, values = self._read(position)
        legal = [np.flatnonzero(mask).tolist() for mask in engine.out.masks[0]]
        matrix = np.full((engine.game.num_actions,) * 2, np.nan)
        for mine in legal[0]:
            for theirs in legal[1]:
                (rows, row_probs), (columns, column_probs) = (
                    ([self.states.number(player) for player, _ in branch], [p for _, p in branch])
                    for branch in transitions.next_players(players, [mine, theirs], self.rules)
                )
                matrix[mine, theirs] = row_probs @ values[np.ix_(rows, columns)] @ column_probs
        return matrix

    def to_dict(self) -> dict[str, Any]:
        figures = {"round_values": self.round_values, "residual": self.residual}
        return {"game": self.states.game.spec.id, "rules": self.rules, **figures}

    def _read(self, position: Position) -> tuple[Engine, list[transitions.Player], Array]:
        engine = Engine.at(self.states.game, position)
        players = [transitions.read_player(engine.states, seat) for seat in range(2)]
        mine, theirs = engine.out.scores[0].tolist()
        return engine, players, self._values((mine, theirs))

    def _values(self, score: Score) -> Array:
        values = self.arrays[f"values-{max(score)}-{min(score)}"]
        return values if score[0] >= score[1] else -values.T
