"""The base class of all solutions, which gives exact values for batches of observations.

It validates a user's observations and masks, and decodes them into states in chunks. Each game's
subclass then looks up the values.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.core.decoding import check_decoded
from dicegym.envs.core.game import FEATURES, Game

_ROWS_AT_A_TIME = 16_384


class Decoded(NamedTuple):
    """A chunk of validated observations, with their decoded states and legal actions.

    The observer is in seat 0. `game` is the game whose observation layout the chunk has.
    """

    game: Game
    observations: Array
    states: Array
    masks: Array


class Solution(ABC):
    """The exact values of one solved game."""

    def __init__(self, game: Game) -> None:
        games = [game.with_rules(observe_rules=shown) for shown in (False, True)]
        self._game = game
        self._game_by_size = {each.size(kind): each for each in games for kind in FEATURES}

    def state_values(self, observations: ArrayLike) -> Array:
        """Return the exact value of each observation, from the observing player's point of view.

        Args:
            observations: An array of shape (n, features). It may have raw or full features, and may
                be made with or without `observe_rules`.

        Returns:
            An array of shape (n,). In Qwixx, a value is the expected final score, including the
            points scored so far. In Snowman, it is the expected result, from -1 for a loss to 1 for
            a win. The value of a finished game is its actual score or result.

        Raises:
            InputError: The shape is wrong, or a row cannot occur under the solved rules.
        """
        rows = self._checked(observations)
        values = np.empty(len(rows))
        for part, decoded in self._decoded_chunks(rows):
            values[part] = self._state_values(decoded)
        return values

    def q_values(self, observations: ArrayLike, masks: ArrayLike) -> Array:
        """Return the exact value of taking each action and playing optimally afterwards.

        In Snowman, the opponent's simultaneous action is drawn from the equilibrium strategy.

        Args:
            observations: As for `state_values`.
            masks: Action masks of shape (n, actions), which allow all or some of the legal actions.

        Returns:
            An array with the shape of `masks`, with NaN for each action that its mask forbids. In a
            finished game, an action changes nothing, so its value is the game's result.

        Raises:
            InputError: As for `state_values`, or a mask allows an action that the rules do not.
        """
        rows, given = self._checked(observations), checks.numbers("masks", masks)
        shape = len(rows), self._game.num_actions
        if given.shape != shape:
            raise InputError(f"masks must have the shape {shape}, not {given.shape}")
        allowed = given.astype(bool)
        if (allowed != given).any():
            raise InputError("masks must hold booleans, or 0 and 1")
        values = np.empty(shape)
        for part, decoded in self._decoded_chunks(rows):
            if (illegal := allowed[part] & ~decoded.masks).any():
                row, action = np.argwhere(illegal)[0].tolist()
                raise InputError(
                    f"masks[{part.start + row}] allows action {action} "
                    f"({self._game.action_names[action]}), which is illegal there under the "
                    "solved rules. Does the mask belong to other rules, or to another observation?"
                )
            values[part] = np.where(allowed[part], self._q_values(decoded), np.nan)
        return values

    @abstractmethod
    def _decode(self, game: Game, observations: Array, states: Array) -> Array:
        """Decode the observations into `states`, and return which of those states can occur.

        This must be safe for any numbers, since the observations have not been validated yet.
        """

    @abstractmethod
    def _state_values(self, decoded: Decoded) -> Array:
        """Return the observer's value in each state."""

    @abstractmethod
    def _q_values(self, decoded: Decoded) -> Array:
        """Return the value of every action. The entries of illegal actions may hold anything."""

    def _checked(self, observations: ArrayLike) -> Array:
        """Return the observations as a 2-D array, after checking that its width fits the game."""
        rows = checks.numbers("observations", observations)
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

    def _decoded_chunks(self, rows: Array) -> Iterator[tuple[slice, Decoded]]:
        """Yield each chunk's slice of `rows` and its decoded form, or raise for a bad row."""
        game = self._game_by_size[rows.shape[1]]
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            given = np.array(rows[part], np.float32, order="C")
            states = np.zeros(len(given), game.state_dtype)
            reachable = self._decode(game, given, states)
            masks = check_decoded(game, given, states, reachable, "the solved game", start)
            yield part, Decoded(game, given, states, masks)
