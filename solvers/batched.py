"""Exact values for batches of observations: what the solutions of all games have in common.

Each observation is decoded into a state, which is then observed again. Only what the solved rules
can show comes back unchanged, so nothing else reaches a solver's table.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.envs.core.game import FEATURES, Game

_ROWS_AT_A_TIME = 16_384
_ROUNDING = 1e-5
_CAUSES = "Is it of other rules, or changed by a wrapper?"


class Decoded(NamedTuple):
    """Observations that were checked, and the games behind them, with the observer in seat 0."""

    game: Game
    observations: Array
    states: Array
    masks: Array


class Solution(ABC):
    def __init__(self, game: Game) -> None:
        games = [game.with_rules(observe_rules=shown) for shown in (False, True)]
        self._game = game
        self._game_by_size = {each.size(kind): each for each in games for kind in FEATURES}

    def state_values(self, observations: ArrayLike) -> Array:
        """Give the exact value of each observation, for the player who sees it.

        Args:
            observations: Shaped (n, features): raw or full, with or without `observe_rules`.

        Returns:
            Shaped (n,). In Qwixx, mean final scores, the points so far included. In Snowman,
            expected results from -1 to 1. For a finished game, its result.

        Raises:
            InputError: The shape is wrong, or a row is not one that the solved rules can show.
        """
        rows = self._checked(observations)
        values = np.empty(len(rows))
        for part, decoded in self._in_parts(rows):
            values[part] = self._state_values(decoded)
        return values

    def q_values(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Give the exact value of each action, if perfect play follows it.

        In Snowman, the opponent's action of the same tick is drawn as `equilibrium` draws it.

        Args:
            observations: As for `state_values`.
            masks: Shaped (n, actions): the legal actions, or some of them.

        Returns:
            Shaped like `masks`, and NaN where they forbid an action. In a finished game, an
            action changes nothing, and is worth the result.

        Raises:
            InputError: As for `state_values`, or a mask allows an action that the rules do not.
        """
        rows, given = self._checked(observations), _numbers("masks", masks)
        shape = len(rows), self._game.num_actions
        if given.shape != shape:
            raise InputError(f"masks must have the shape {shape}, not {given.shape}")
        allowed = given.astype(bool)
        if (allowed != given).any():
            raise InputError("masks must hold booleans, or 0 and 1")
        values = np.empty(shape)
        for part, decoded in self._in_parts(rows):
            if (illegal := allowed[part] & ~decoded.masks).any():
                row, action = np.argwhere(illegal)[0].tolist()
                raise InputError(
                    f"masks[{part.start + row}] allows action {action} "
                    f"({self._game.action_names[action]}), which is illegal there under the "
                    "solved rules. Is it of other rules, or of another observation?"
                )
            values[part] = np.where(allowed[part], self._q_values(decoded), np.nan)
        return values

    @abstractmethod
    def _decode(self, game: Game, observations: Array, states: Array) -> Array:
        """Fill in `states`, whatever the numbers are. Returns which of them a game can reach."""

    @abstractmethod
    def _state_values(self, decoded: Decoded) -> Array: ...

    @abstractmethod
    def _q_values(self, decoded: Decoded) -> Array:
        """Those of illegal actions may be anything."""

    def _checked(self, observations: ArrayLike) -> Array:
        rows = _numbers("observations", observations)
        if rows.ndim != 2:
            raise InputError(f"observations must have the shape (n, features), not {rows.shape}")
        if rows.shape[1] not in self._game_by_size:
            raise InputError(
                "observations of the solved game have {} or {} features, and {} or {} with "
                "observe_rules, not {}: do the game, num_players, variant and wrappers fit?".format(
                    *self._game_by_size, rows.shape[1]
                )
            )
        return rows

    def _in_parts(self, rows: Array) -> Iterator[tuple[slice, Decoded]]:
        game = self._game_by_size[rows.shape[1]]
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            given = np.array(rows[part], np.float32, order="C")
            states = np.zeros(len(given), game.state_dtype)
            reachable = self._decode(game, given, states)
            seen, masks = game.observe(states, given.shape[1])
            if not (same := np.abs(seen - given) <= _ROUNDING).all():
                row, column = np.argwhere(~same)[0].tolist()
                field = next(name for name, at in game.layout("full").items() if column < at.stop)
                raise InputError(
                    f"observations[{start + row}] is not of the solved game: column {column} "
                    f"({field}) is {given[row, column]:g}, and the nearest position would show "
                    f"{seen[row, column]:g}. {_CAUSES}"
                )
            if not reachable.all():
                raise InputError(
                    f"observations[{start + reachable.argmin()}] shows a position that the solved "
                    f"game cannot reach. {_CAUSES}"
                )
            yield part, Decoded(game, given, states, masks)


def _numbers(name: str, given: ArrayLike) -> Array:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:  # The last is torch's.
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of numbers, not {type(given).__name__}")
    return array
