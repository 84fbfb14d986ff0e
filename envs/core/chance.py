"""A game's randomness as explicit chance nodes, whose outcomes the caller picks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from dicegym.common.jit import Array
from .engine import Engine


class ChanceNode(NamedTuple):
    event: str
    probs: list[tuple[int, float]]
    """Each outcome with its probability, in ascending order."""
    names: dict[int, str]

    @classmethod
    def uniform(cls, event: str, outcomes: Sequence[int]) -> "ChanceNode":
        probs = [(outcome, 1 / len(outcomes)) for outcome in outcomes]
        return cls(event, probs, {outcome: str(outcome) for outcome in outcomes})


class Chance(ABC):
    """Plays an engine of one game by its own rules, with given outcomes in the place of draws.

    `start` and `step` return the first node that `outcomes` leave open. The engine then holds
    nothing of use: put its state back, and call again with one more outcome.
    """

    engine: Engine
    max_outcomes: int
    """All outcomes are below this."""
    max_steps: int
    max_nodes: int
    """These two bound a whole game."""

    @abstractmethod
    def start(self, outcomes: Sequence[int]) -> ChanceNode | None: ...

    @abstractmethod
    def step(self, actions: Array, outcomes: Sequence[int]) -> ChanceNode | None: ...
