"""States of a game as values, for search."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dicegym.common.errors import InputError, invalid_value
from dicegym.common.jit import Array
from .game import Game
from .kernels import TERMINATED, TRUNCATED, win_shares_of


class States:
    """Any number of states of one game. They never change, and do not know the dice to come.

    `len(states)` counts them, and `states[rows]` takes a slice, indices or booleans.
    """

    def __init__(self, game: Game, records: Array) -> None:
        self._game, self._records = game, records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, rows: Any) -> "States":
        count = len(self._records)
        indices = np.arange(*rows.indices(count)) if isinstance(rows, slice) else np.asarray(rows)
        if indices.dtype == bool and indices.shape == (count,):
            indices = np.flatnonzero(indices)
        if indices.ndim > 1 or (indices.dtype.kind not in "iu" and indices.size):
            raise invalid_value("rows", rows, f"a slice, a list of indices, or {count:,} booleans")
        try:
            return States(self._game, self._records.take(indices.astype(np.intp).reshape(-1)))
        except IndexError as error:
            raise InputError(f"there are {count:,} states: {error}") from None

    def __iter__(self) -> Iterator["States"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self):,} states of {self._game.spec.id}>"

    @property
    def terminated(self) -> Array:
        """bool (n,): the game has ended by its rules."""
        terminated: Array = self._records["status"] == TERMINATED
        return terminated

    @property
    def truncated(self) -> Array:
        """bool (n,): the game has reached `max_cycles`."""
        truncated: Array = self._records["status"] == TRUNCATED
        return truncated

    @property
    def scores(self) -> Array:
        """int64 (n, players): the points so far."""
        return self._records["score"][:, : self._game.num_players].astype(np.int64)

    @property
    def win_shares(self) -> Array:
        """float64 (n, players): 1/k for each of the k winners of a game that has ended, else 0."""
        return win_shares_of(self._records["winners"], self._game.num_players)
