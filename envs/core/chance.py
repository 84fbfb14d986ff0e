"""A game's randomness made explicit, for the simulator and for OpenSpiel's chance nodes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from .game import Game
from .simulator_kernels import SimulatorKernels

NO_CHANCE = -1
"""The kind of a step whose result is certain."""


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
    """The game has come to a chance node that has no outcome yet."""

    def __init__(self, node: ChanceNode) -> None:
        self.node = node


class Outcomes:
    """Answers chance nodes with given outcomes, in their order."""

    def __init__(self, outcomes: Sequence[int]) -> None:
        self._left = iter(outcomes)

    def of(self, node: ChanceNode) -> int:
        if (outcome := next(self._left, None)) is None:
            raise UndecidedError(node)
        return outcome


class Chance(ABC):
    """All that is random in one step of a game is one row of numbers, the step's chance."""

    kernels: ClassVar[SimulatorKernels]
    rolls_first: ClassVar[bool] = False
    """Whether a turn starts with a roll, so that there are states before a roll."""
    decorations: ClassVar[tuple[str, ...]] = ()
    """The fields of a state that only pictures read. Outcomes that differ only there are merged."""
    blank: Array
    """A row of the right shape and type. With it, a game that `rolls_first` does not roll."""
    max_outcomes: int
    """All outcomes of chance nodes are below this."""
    max_steps: int
    max_nodes: int
    """These two bound a whole game."""

    def __init__(self, game: Game) -> None:
        self.game = game

    @abstractmethod
    def check(self, chance: Array) -> None:
        """Refuse a user's rows, which have the right shape, unless all their numbers can occur."""

    def unrolled(self, records: Array) -> Array:
        """Tell which states stand before a roll. Only a game that `rolls_first` is asked."""
        raise NotImplementedError

    def roll(self, records: Array, rows: Array, chance: Any) -> None:
        """Give those rows their dice, from an array of chance or from a NumPy generator."""
        raise NotImplementedError

    def settle_position(self, record: Any, position: dict[str, Any]) -> None:  # noqa: B027
        """Undo or refuse whatever was drawn at random for a position that leaves it out."""

    @abstractmethod
    def kinds(self, before: Array, actions: Array, after: Array) -> Array:
        """Describe each step by a row of integers, which decide its list of outcomes.

        `after` has the states that `blank` leads to. A certain step's row is all `NO_CHANCE`.
        """

    @abstractmethod
    def count_outcomes(self, kind: list[int]) -> int:
        """Give the length of `list_outcomes`, without building the list."""

    @abstractmethod
    def list_outcomes(self, kind: list[int]) -> tuple[Array, Array]:
        """List rows of chance that stand for all others, and their probabilities."""

    @abstractmethod
    def start_by_nodes(self, outcomes: Outcomes) -> dict[str, Any]:
        """Return the first position of a game."""

    @abstractmethod
    def step_by_nodes(self, record: Any, actions: Sequence[int], outcomes: Outcomes) -> Array:
        """Return the chance of a step. A game that `rolls_first` is asked only for a due roll."""


def refuse_outside(chance: Array, fits: Array, allowed: str) -> None:
    """Name the first number of a user's chance that does not fit."""
    if not fits.all():
        place = [int(index[0]) for index in (~fits).nonzero()]
        raise InputError(f"chance{place} must be {allowed}, not {chance[tuple(place)]:g}")
