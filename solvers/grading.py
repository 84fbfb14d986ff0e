"""The request and the result that pass between `grade` and a game's best-response solver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from dicegym.common.compiled.jit import Array

Strategy = TypeVar("Strategy")
TOLERANCE, MAX_TOLERANCE = 1e-5, 0.1
"""The default tolerance is the smallest that sums in float32 can reach. It gives four decimals."""
BLUNDERS_KEPT = 5
"""How many of an agent's costly decisions a grade shows."""


class Sample(NamedTuple):
    """The games that are played to explain an exploitability."""

    games: int
    seed: int


class Request(NamedTuple):
    """The policy to compute a best response to, and the options of `grade`."""

    weights: Callable[[Array, Array], Array]
    """Maps observations and masks to unnormalized action probabilities. The solver's kernels do not
    validate the result, so the caller must."""
    features: str
    """Which observations the policy takes: "raw" or "full"."""
    thread_safe: bool
    """Whether several threads may call `weights` at once."""
    tolerance: float
    upper_bound: bool
    threads: int | None
    progress: bool
    explain: Sample | None = None


@dataclass(frozen=True)
class ExploitedMove:
    """A move by which an agent often loses to its best response.

    It stands for a *situation*: one kind of mistake, at one height and progress of each player. Of
    that situation's positions, this one cost most in the games that were played.

    Attributes:
        cost: What the move gives away against `reply` each time, where a win is 1 and a loss is -1.
        played: The move, in words.
        best: A move of the equilibrium. For a bad move it is the likeliest one, and for a
            predictable move it is the one to mix in more often.
        position: Where the move was made.
        seat: Who made it.
        kind: The kind of mistake, which is a key of `by_kind`.
        reply: What the best response plays in the same tick.
        probability: How often the agent plays the move here.
        equilibrium_probability: How often the equilibrium plays it.
        situation_cost: What the whole situation adds to the exploitability.
    """

    cost: float
    played: str
    best: str
    position: dict[str, Any]
    seat: int
    kind: str
    reply: str
    probability: float
    equilibrium_probability: float
    situation_cost: float


class Explanation(NamedTuple):
    """What the agent's decisions cost in a sample of games against its best response."""

    by_kind: dict[str, float]
    """The mean cost of a game, split by the kind of mistake."""
    by_game: Array
    blunders: list[ExploitedMove]


class BestResponse(NamedTuple, Generic[Strategy]):
    """The result of a best-response computation.

    Attributes:
        value: The responder's expected result from the start of the game, which is the policy's
            exploitability.
        residual: The largest change of any value in a final sweep of value iteration.
        strategy: The responder's strategy, as the solver's arrays or as an agent.
        upper_bound: A value that no strategy can beat, or `None` if it was not requested.
        explanation: Where the value comes from, or `None` if that was not requested.
    """

    value: float
    residual: float
    strategy: Strategy
    upper_bound: float | None
    explanation: Explanation | None
