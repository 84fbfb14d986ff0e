"""`SnowmanSolution`, which answers queries about the equilibrium of two-player Snowman."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from dicegym.common.compiled.jit import Array, Record, kernel
from dicegym.common.errors import InputError
from dicegym.envs.core.game import FinishedGameError, Game
from dicegym.envs.core.positions import Position
from dicegym.envs.snowman.observation import decode_observation
from dicegym.envs.stepping.engine import Engine
from dicegym.solvers import cache
from dicegym.solvers.batched import Decoded, Solution
from . import against_equilibrium, shapley, transitions
from .states import PlayerStates, state_key
from .sweeps import Score, scores_backwards

FOLLOWED_RULES = {
    "distance",
    "points_to_win",
    "topple",
    "fumble",
    "fetch",
    "hit_standing",
    "hit_moving",
    "flick_off",
    "throw_off",
}
"""The rule keywords that this solver implements. Changing any other rule is an error."""


def check_solvable(game: Game) -> None:
    """Raise an error unless the game has two players and rules that the solver implements."""
    cache.refuse_other_rules(game, FOLLOWED_RULES)
    if game.num_players != 2:
        raise InputError(f"snowman is solved for num_players=2 only, not {game.num_players}")


@kernel
def _decode_all(observations: Array, rules: Record, states: Array) -> None:
    for i, state in enumerate(states):
        decode_observation(observations[i], rules, state)


@kernel
def _write_keys(states: Array, keys: Array) -> None:
    for i, state in enumerate(states):
        for seat in range(2):
            keys[seat, i] = state_key(state, seat)


def _keys(states: Array) -> Array:
    """Return the `state_key` of both seats in each state, with the shape (2, states)."""
    _write_keys(states, keys := np.empty((2, len(states)), np.int64))
    return keys


class SnowmanSolution(Solution):
    """The solution of two-player Snowman. Values are seat 0's: +1 for a win, -1 for a loss.

    A shared win and endless play are worth 0.
    """

    def __init__(self, game: Game, progress: bool = False) -> None:
        self.check(game)
        super().__init__(game)
        self.arrays = cache.cached(game, lambda: shapley.solve(game, progress), dict)
        self.states = PlayerStates(game)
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
        """The value at the start of a round, for each score. By symmetry, a tied score has 0."""
        self.value = self.round_values["0-0"]

    @staticmethod
    def check(game: Game) -> None:
        """Raise an error if the game cannot be solved under its rules."""
        check_solvable(game)
        cache.refuse_if_large(game, shapley.bytes_needed(game))

    def position_value(self, position: Position) -> float:
        """Give the value of a position.

        Args:
            position: A position from an env's `position()`, or the path of its JSON file.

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
            position: A position from an env's `position()`, or the path of its JSON file.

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
        """Return an engine at the position, both players' states, and the values at its score."""
        engine = Engine.at(self.states.game, position)
        players = [transitions.read_player(engine.states, seat) for seat in range(2)]
        mine, theirs = engine.out.scores[0].tolist()
        return engine, players, self._values((mine, theirs))

    def _values(self, score: Score) -> Array:
        """Return seat 0's values at a score, indexed by the two players' states."""
        sign, values = self.signed_values(score)
        return values if sign > 0 else -values

    def signed_values(self, score: Score) -> tuple[int, Array]:
        """Return a sign and an array view whose product is seat 0's values at a score.

        Only the leading player's values are stored, and negating the whole array would copy it.
        """
        values = self.arrays[f"values-{max(score)}-{min(score)}"]
        return (1, values) if score[0] >= score[1] else (-1, values.T)

    def _decode(self, game: Game, observations: Array, states: Array) -> Array:
        _decode_all(observations, game.rules_record, states)
        return np.ones(len(states), bool)  # Decoding always gives one of the solver's states.

    def _state_values(self, decoded: Decoded) -> Array:
        out = self._results(decoded.states)
        for rows, score, mine, theirs in self.games_by_score(decoded.states):
            sign, values = self.signed_values(score)
            out[rows] = sign * values[mine, theirs]
        return out

    def _q_values(self, decoded: Decoded) -> Array:
        out = np.repeat(self._results(decoded.states)[:, None], self._game.num_actions, axis=1)
        for rows, score, mine, theirs in self.games_by_score(decoded.states):
            sign, values = self.signed_values(score)
            out[rows] = sign * against_equilibrium.action_values(
                self.states, self.arrays, score, values, mine, theirs
            )
        return out

    def _results(self, states: Array) -> Array:
        """Return seat 0's result in each finished game, and 0 in the others."""
        won = (states["score"] >= self.rules["points_to_win"]).astype(float)
        results: Array = won[:, 0] - won[:, 1]
        return results

    def games_by_score(self, states: Array) -> Iterator[tuple[Array, Score, Array, Array]]:
        """Group the unfinished games by score.

        Yield each group's row indices, its score, and the numbers of the two players' states.
        """
        keys, numbers = self._numbers_by_key
        mine, theirs = numbers[np.searchsorted(keys, _keys(states))]
        my_points, their_points = states["score"].T[:2].copy()
        for score in scores_backwards(self.rules["points_to_win"]):
            rows = np.flatnonzero((my_points == score[0]) & (their_points == score[1]))
            if len(rows):
                yield rows, score, mine[rows], theirs[rows]

    @cached_property
    def _numbers_by_key(self) -> tuple[Array, Array]:
        """The sorted `state_key` of all player states, and the states' numbers in that order."""
        states = np.zeros(self.states.count, self._game.state_dtype)
        self._decode(self._game, self.states.observations, states)
        keys = _keys(states)[0]
        return np.sort(keys), np.argsort(keys)
