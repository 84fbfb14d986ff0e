"""States of a game as immutable values, for search and for start states."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from dicegym.common.compiled.jit import Array, Record
from dicegym.common.errors import InputError, invalid_value
from dicegym.envs.core.game import Game
from dicegym.envs.core.kernels import SEED_FIELDS, TERMINATED, TRUNCATED, win_shares_of
from .chance import chance_of


class States:
    """Any number of states of one game. They are immutable, and hold no RNG state.

    `len(states)` counts them, and `states[rows]` takes a slice, indices or booleans.

    Two `States` are equal if they have the same rules and the same positions in the same order,
    however those positions were reached. They also hash by value, so `states[i]` can be the key of
    a transposition table.
    """

    def __init__(self, game: Game, records: Array) -> None:
        self._game, self._records = game, records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, rows: slice | ArrayLike) -> "States":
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

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, States):
            return NotImplemented
        own, others = self._game, other._game
        same_game = own is others or (own.spec, own.rules) == (others.spec, others.rules)
        return same_game and self._position_bytes() == other._position_bytes()

    def __hash__(self) -> int:
        return hash(self._position_bytes())

    def _position_bytes(self) -> bytes:
        rows = self._records.view(np.uint8).reshape(len(self), self._records.itemsize)
        return rows.take(self._game.position_offsets, axis=1).tobytes()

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


def new_records(game: Game, count: int, rng: np.random.Generator | None = None) -> Array:
    """Start `count` games. Without `rng`, all of them make the same random draws."""
    records = np.zeros(count, game.state_dtype)
    if rng:
        records["seed"] = rng.integers(2**64, size=count, dtype=np.uint64)
    game.kernels.reset(records, game.rules_array, np.zeros(count, np.int64), None)
    return records


def set_position(game: Game, record: Record, position: dict[str, object]) -> None:
    """Write a position, as `read_position` returns it, into a record from `new_records`.

    If the position leaves out the dice, the state's dice are marked as not rolled yet.
    """
    game.set_up(record, {"position": position})
    if game.chance:
        chance_of(game).settle_position(record, position)


def record_at(game: Game, position: dict[str, object]) -> Array:
    """Make an array with the one state of a position, as `set_position` does."""
    records = new_records(game, 1)
    set_position(game, records[0], position)
    return records


def without_seeds(game: Game, records: Array) -> States:
    """Set the RNG fields of `records` to 0, and wrap the records as `States`."""
    for name in SEED_FIELDS:
        records[name] = 0
    return States(game, records)
