"""What a game's rules in JAX must provide, and the few tools that they share.

On the CPU, XLA vectorizes over the batch only where an array has no small last axis. So a board
holds scalars, in a tuple where each player has one, and observations are unpacked from a few words.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dicegym.common.jit import Record
from dicegym.envs.core.game import Game

barrier: Callable[[Any], Any] = jax.lax.optimization_barrier
_FRACTION_BITS = 29  # So that six times a fraction fits into 32 bits.


class Digits(NamedTuple):
    """`length` numbers of `bits` bits each, from the lowest bits of `word` up, over `scale`."""

    word: Any
    length: int = 1
    bits: int = 1
    scale: int = 1


class JaxRules(ABC):
    """A board is a tree of int32 and bool scalars, with `scores` among them."""

    chance_shape: tuple[int, ...]

    def __init__(self, game: Game) -> None:
        self.rules, self.players = game.rules, game.num_players

    @abstractmethod
    def start(self, key: Array) -> Any: ...

    @abstractmethod
    def board_of(self, record: Record) -> Any:
        """Convert a state of the compiled rules."""

    @abstractmethod
    def sample_chance(self, key: Array) -> Array: ...

    @abstractmethod
    def play(self, board: Any, actions: Sequence[Array], chance: Array) -> Any:
        """Play one step with legal actions."""

    @abstractmethod
    def winners(self, board: Any) -> list[Array]:
        """Tell for each seat whether it has won. The game is over if any has."""

    @abstractmethod
    def legal(self, board: Any, seat: int) -> list[Digits]: ...

    @abstractmethod
    def observe(self, board: Any, seat: int, derived: bool) -> list[Digits]: ...

    def choosers(self, board: Any) -> tuple[Any, Any]:
        """Give the first seat that chooses in this step, and how many do from there on."""
        return 0, self.players


def pick(values: Sequence[Any], index: Array) -> Array:
    """Give `values[index]`, without a gather."""
    picked = jnp.asarray(values[0])
    for place, value in enumerate(values[1:], 1):
        picked = jnp.where(index == place, value, picked)
    return picked


def select_tree(condition: Any, one: Any, other: Any) -> Any:
    """Give one of two trees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), one, other)


def pack(numbers: Sequence[Any], bits: int = 1) -> Array:
    word: Array = reduce(or_, (jnp.int32(n) << (bits * i) for i, n in enumerate(numbers)))
    return word


def digit(word: Any, place: Any, bits: int = 1) -> Any:
    return (word >> (bits * place)) & ((1 << bits) - 1)


def faces_of(random_bits: Array, count: int) -> list[Array]:
    """Throw dice, with faces from 0 to 5, as the first digits of a random fraction in base 6."""
    fraction, faces = random_bits >> (32 - _FRACTION_BITS), []
    for _ in range(count):
        faces.append((6 * fraction >> _FRACTION_BITS).astype(jnp.int32))
        fraction = digit(6 * fraction, 0, _FRACTION_BITS)
    return faces


def unpack(seats: Sequence[Sequence[Digits]]) -> Array:
    """Spell out each seat's digits as one row of float32 numbers. A digit of 32 bits has a sign."""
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
    # XLA would fuse the words into their digits, and lose its vectors. One long stack stays apart.
    stacked = barrier(jnp.stack([word for own in words for word in own]))
    spread = pick([*stacked.reshape(len(seats), -1, 1).swapaxes(0, 1)], jnp.asarray(which))
    return jnp.multiply((spread >> shifts) & masks, (1 / scales).astype(np.float32))
