"""What a solver is asked for when an agent is graded, and what it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dicegym.common.jit import Array


class Request(NamedTuple):
    weights: Callable[[Array, Array], Array]
    """From observations and masks to the actions' probabilities, up to a factor for each row.
    Kernels take the result on trust."""
    features: str
    thread_safe: bool
    """Whether several threads may call `weights` at once."""
    tolerance: float
    upper_bound: bool
    threads: int | None
    progress: bool


class BestResponse(NamedTuple):
    value: float
    residual: float
    strategy: Any
    upper_bound: float | None
