"""The request and the result that pass between `grade` and a game's best-response solver."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from dicegym.common.compiled.jit import Array

Strategy = TypeVar("Strategy")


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


class BestResponse(NamedTuple, Generic[Strategy]):
    """The result of a best-response computation.

    Attributes:
        value: The responder's expected result from the start of the game, which is the policy's
            exploitability.
        residual: The largest change of any value in a final sweep of value iteration.
        strategy: The responder's strategy, as the solver's arrays or as an agent.
        upper_bound: A value that no strategy can beat, or `None` if it was not requested.
    """

    value: float
    residual: float
    strategy: Strategy
    upper_bound: float | None
