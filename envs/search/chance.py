"""A game's randomness made explicit, for the simulator and for OpenSpiel's chance nodes."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array, Record
from dicegym.common.errors import InputError
from dicegym.common.imports import import_object
from dicegym.envs.core.game import Game
from .simulator_kernels import SimulatorKernels

NO_CHANCE = -1
"""Marks a step whose result is certain, in the result of `Chance.kinds`."""


class ChanceNode(NamedTuple):
    """One random event within a step."""

    event: str
    probs: list[tuple[int, float]]
    """Each outcome with its probability, in ascending order."""
    names: dict[int, str]

    @classmethod
    def uniform(cls, event: str, outcomes: Sequence[int]) -> "ChanceNode":
        probs = [(outcome, 1 / len(outcomes)) for outcome in outcomes]
        return cls(event, probs, {outcome: str(outcome) for outcome in outcomes})


class UndecidedError(Exception):
    """The game has reached a chance node for which no outcome has been given yet."""

    def __init__(self, node: ChanceNode) -> None:
        self.node = node


class Outcomes:
    """Hands out a list of given outcomes, one for each chance node that the game reaches."""

    def __init__(self, outcomes: Sequence[int]) -> None:
        self._left = iter(outcomes)

    def of(self, node: ChanceNode) -> int:
        if (outcome := next(self._left, None)) is None:
            raise UndecidedError(node)
        return outcome


class Chance(ABC):
    """Sets and lists the random events of one game.

    All random outcomes of one step, such as the faces of the dice, are written as one array of
    numbers. That array is called a row of chance.
    """

    kernels: ClassVar[SimulatorKernels]
    rolls_first: ClassVar[bool] = False
    """Whether a turn starts with a roll, so that there are states whose dice are not rolled yet."""
    decorations: ClassVar[tuple[str, ...]] = ()
    """The fields of a state that only rendering reads.

    Outcomes that differ only in these fields are merged into one outcome.
    """
    blank: Array
    """A placeholder row of chance. With it, a game that `rolls_first` stops before the roll."""
    max_outcomes: int
    """Every outcome of a chance node is a number below this one."""
    max_steps: int
    max_nodes: int
    """The most steps, and the most chance nodes, that one game can have."""

    def __init__(self, game: Game) -> None:
        self.game = game

    @abstractmethod
    def check(self, chance: Array) -> None:
        """Raise if a number in a user's rows of chance is out of range.

        The caller has already checked the shape.
        """

    def unrolled(self, records: Array) -> Array:
        """Tell which states still wait for their roll. This is called only if `rolls_first`."""
        raise NotImplementedError

    def roll(self, records: Array, rows: Array, chance: Array | np.random.Generator) -> None:
        """Set the dice of `records[rows]`, from rows of chance or from a NumPy generator."""
        raise NotImplementedError

    def settle_position(self, record: Record, position: dict[str, Any]) -> None:  # noqa: B027
        """Handle the random parts of a state, such as the dice, that `position` does not specify.

        `record` holds random values for them so far. This method either marks such a part as not
        rolled yet, or refuses the position.
        """

    @abstractmethod
    def kinds(self, before: Array, actions: Array, after: Array) -> Array:
        """Return a row of integers for each step, called its kind.

        Steps of the same kind have the same list of outcomes. `after` has the states that the steps
        reach with the `blank` row of chance. If a step's result is certain, every entry of its kind
        is `NO_CHANCE`.
        """

    @abstractmethod
    def count_outcomes(self, kind: list[int]) -> int:
        """Give the length of `list_outcomes`, without building the list."""

    @abstractmethod
    def list_outcomes(self, kind: list[int]) -> tuple[Array, Array]:
        """List one row of chance for each distinct outcome, and the outcomes' probabilities."""

    @abstractmethod
    def start_by_nodes(self, outcomes: Outcomes) -> dict[str, Any]:
        """Return the first position of a game, with its random parts taken from `outcomes`."""

    @abstractmethod
    def step_by_nodes(self, record: Record, actions: Sequence[int], outcomes: Outcomes) -> Array:
        """Build a step's row of chance from `outcomes`.

        If the game `rolls_first`, this is called only for a step that ends with a roll.
        """


@functools.lru_cache(8)  # Cached, because this is called for each position of a long list.
def chance_of(game: Game) -> Chance:
    if game.chance is None:
        raise InputError(f"{game.spec.id} has no simulator, as it defines no Chance class")
    chance: Chance = import_object(game.chance)(game)
    return chance


def refuse_outside(chance: Array, fits: Array, allowed: str) -> None:
    """Raise an error that names the first number of `chance` for which `fits` is false."""
    if not fits.all():
        place = [int(index[0]) for index in (~fits).nonzero()]
        raise InputError(f"chance{place} must be {allowed}, not {chance[tuple(place)]:g}")
