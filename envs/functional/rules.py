"""The interface of a game's rules in JAX, and the helpers that those rules share.

On the CPU, XLA vectorizes over the batch only if an array has no small last axis. So a game's
state, called its board, holds only scalars, with a tuple for a field that each player has. Small
numbers are packed as bit fields, called digits, into int32 words. Observations are unpacked from a
few such words.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from dicegym.common.compiled.jit import Record
from dicegym.envs.core.game import Game

Scalar: TypeAlias = Array | int
"""A number of one game: a JAX scalar, or a Python constant."""
_FRACTION_BITS = 29  # Six times a fraction of this many bits still fits into 32 bits.


class AnyBoard(Protocol):
    """A game's state: a pytree of int32 and bool scalars."""

    @property
    def scores(self) -> tuple[Array, ...]: ...


_Board = TypeVar("_Board", bound=AnyBoard)
_Tree = TypeVar("_Tree")


class Digits(NamedTuple):
    """Some entries of an observation or a mask, packed into one word.

    The word holds `length` numbers of `bits` bits each, starting at its lowest bit. An entry is
    its number divided by `scale`.
    """

    word: Scalar
    length: int = 1
    bits: int = 1
    scale: int = 1


class JaxRules(ABC, Generic[_Board]):
    """The rules of one game, as pure functions of its board."""

    chance_shape: tuple[int, ...]

    def __init__(self, game: Game) -> None:
        self.rules, self.players = game.rules, game.num_players

    @abstractmethod
    def start(self, key: Array) -> _Board:
        """Return the board at the start of a game."""

    @abstractmethod
    def board_of(self, record: Record) -> _Board:
        """Convert a state of the Numba rules to a board."""

    @abstractmethod
    def sample_chance(self, key: Array) -> Array:
        """Draw the random outcomes for one step, shaped `chance_shape`."""

    @abstractmethod
    def play(self, board: _Board, actions: Sequence[Array], chance: Array) -> _Board:
        """Play one step. The actions, one for each seat, must be legal."""

    @abstractmethod
    def winners(self, board: _Board) -> list[Array]:
        """Tell for each seat whether it has won. The game is over if any seat has."""

    @abstractmethod
    def legal(self, board: _Board, seat: int) -> list[Digits]:
        """Return a seat's action mask."""

    @abstractmethod
    def observe(self, board: _Board, seat: int, derived: bool) -> list[Digits]:
        """Return a seat's observation, with the derived features if `derived` is true."""

    def choosers(self, board: _Board) -> tuple[Scalar, Scalar]:
        """Return the first seat that chooses an action in this step, and how many seats choose."""
        return 0, self.players


def barrier(tree: _Tree) -> _Tree:
    """Return the tree unchanged, and keep XLA from fusing the operations before and after it."""
    same: _Tree = jax.lax.optimization_barrier(tree)  # type: ignore[no-untyped-call]
    return same


def pick(values: Sequence[ArrayLike], index: Array) -> Array:
    """Return `values[index]`. A chain of selects vectorizes over the batch, unlike a gather."""
    picked = jnp.asarray(values[0])
    for place, value in enumerate(values[1:], 1):
        picked = jnp.where(index == place, value, picked)
    return picked


def select_tree(condition: ArrayLike, if_true: _Tree, if_false: _Tree) -> _Tree:
    """Apply `jnp.where` to each pair of leaves of two pytrees."""
    selected: _Tree = jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
    return selected


def pack(numbers: Iterable[ArrayLike], bits: int = 1) -> Array:
    """Pack numbers of `bits` bits each into one word, with the first in the lowest bits."""
    word: Array = reduce(or_, (jnp.int32(n) << (bits * i) for i, n in enumerate(numbers)))
    return word


def digit(word: Array, place: Scalar, bits: int = 1) -> Array:
    """Return the number at index `place` of a word that `pack` has made."""
    return (word >> (bits * place)) & ((1 << bits) - 1)


def faces_of(random_bits: Array, count: int) -> list[Array]:
    """Roll `count` dice with faces from 0 to 5: the first base-6 digits of a random fraction."""
    fraction, faces = random_bits >> (32 - _FRACTION_BITS), []
    for _ in range(count):
        faces.append((6 * fraction >> _FRACTION_BITS).astype(jnp.int32))
        fraction = digit(6 * fraction, 0, _FRACTION_BITS)
    return faces


def unpack(seats: Sequence[Sequence[Digits]]) -> Array:
    """Unpack each seat's digits into one row of float32 numbers. A 32-bit digit is signed."""
    # First merge the fields into as few words as possible. For each entry of a row, `table` notes
    # its word, shift, bit mask and scale. `used` counts the bits that are taken in the last word.
    words: list[list[Array]] = [[] for _ in seats]
    table, used = [], 32
    for fields in zip(*seats, strict=True):
        _, count, bits, scale = fields[0]
        used = 0 if used + count * bits > 32 else used
        for own, field in zip(words, fields, strict=True):
            shifted = jnp.int32(field.word) << used
            own.append(own.pop() | shifted if used else shifted)
        mask = (1 << bits) - 1 if bits < 32 else -1
        table += [(len(words[0]) - 1, used + bits * i, mask, scale) for i in range(count)]
        used += count * bits
    which, shifts, masks, scales = np.array(table, np.int32).T
    # Without the barrier, XLA would fuse the computation of the words into the unpacking, and no
    # longer vectorize it. A single stack of all the words keeps the two apart.
    stacked = barrier(jnp.stack([word for own in words for word in own]))
    spread = pick([*stacked.reshape(len(seats), -1, 1).swapaxes(0, 1)], jnp.asarray(which))
    return jnp.multiply((spread >> shifts) & masks, (1 / scales).astype(np.float32))
