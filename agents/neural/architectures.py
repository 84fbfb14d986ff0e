"""Building blocks for the networks in agent files, written once for NumPy, torch and JAX.

An architecture maps observations to a score for each action, and gets its weights by name from
`Ops`. Changing what an architecture computes breaks stored agents, so add a new one instead.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any, ClassVar, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.imports import import_object
from dicegym.envs.core.registry import GAMES

Tensor = Any
"""An array of whichever library the `Ops` belong to: NumPy, torch, JAX, or the tracer's symbols."""
Layout = Mapping[str, Sequence[int]]
"""For each field of the observation, its start and stop."""


class Ops(Protocol):
    """The operations that an architecture is written in."""

    def linear(self, name: str, x: Tensor, width: int) -> Tensor: ...
    def activate(self, x: Tensor) -> Tensor: ...
    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        """Join along the last axis."""

    def constant(self, values: Array) -> Tensor: ...


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def one_thread() -> AbstractContextManager[object]:
    """Limit NumPy's matrix products to one thread.

    At these sizes more threads gain little, and on a busy machine they spend most of their time
    waiting for each other.
    """
    limit: AbstractContextManager[object] = _blas().limit(limits=1)
    return limit


class NumpyOps:
    def __init__(self, weights: Mapping[str, Array], activation: str) -> None:
        self.weights = weights
        self._tanh = activation == "tanh"

    def linear(self, name: str, x: Array, width: int) -> Array:
        weight = self.weights[f"{name}.weight"]
        y: Array = x.reshape(-1, x.shape[-1]) @ weight.T
        y += self.weights[f"{name}.bias"]
        return y.reshape(*x.shape[:-1], width)

    def activate(self, x: Array) -> Array:
        y: Array = np.tanh(x) if self._tanh else x.clip(0, np.inf)
        return y

    def concat(self, parts: Sequence[Array]) -> Array:
        return np.concatenate(parts, axis=-1)

    def constant(self, values: Array) -> Array:
        return values


def layers(ops: Ops, name: str, x: Tensor, widths: Sequence[int]) -> Tensor:
    """Apply a dense layer and the activation for each width."""
    for depth, width in enumerate(widths):
        x = ops.activate(ops.linear(f"{name}{depth}", x, width))
    return x


class ThermometerEncoder:
    """Thermometer codes of weighted sums of the observation, as one clipped linear layer.

    A thermometer code turns a count n into a vector whose first n entries are 1. A network learns a
    count's effect far sooner from such a code than from the count itself.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._columns: list[Array] = []

    def add(self, terms: Mapping[int, float], steps: int = 1, start: float = 0) -> None:
        """Encode the sum of `terms`, which maps an index of the observation to its weight.

        This adds `steps` outputs. Output k rises from 0 to 1 as the sum goes from `start + k` to
        `start + k + 1`.
        """
        for step in range(steps):
            column = np.zeros(self._size + 1, np.float32)
            column[list(terms)], column[-1] = list(terms.values()), -start - step
            self._columns.append(column)

    def build(self) -> Callable[[Ops, Tensor], Tensor]:
        columns = np.stack(self._columns, axis=1)
        return partial(_encode, columns[:-1].copy(), columns[-1].copy())


def _encode(weights: Array, offsets: Array, ops: Ops, x: Tensor) -> Tensor:
    return (x @ ops.constant(weights) + ops.constant(offsets)).clip(0, 1)


class Architecture(ABC):
    default_widths: ClassVar[tuple[int, ...]] = (128, 128)

    def __init__(self, layout: Layout, widths: Sequence[int], actions: int) -> None:
        self.widths = widths
        self.actions = actions

    @abstractmethod
    def __call__(self, ops: Ops, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the actions' scores, and hidden features for a critic to build on."""


class Mlp(Architecture):
    def __call__(self, ops: Ops, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = layers(ops, "hidden", x, self.widths)
        return ops.linear("out", hidden, self.actions), hidden


def find_architecture(name: str) -> type[Architecture]:
    paths = {"mlp": f"{__name__}:Mlp"}
    for spec in GAMES.values():
        paths |= spec.architectures
    kind: type[Architecture] = import_object(paths[checks.choice("architecture", name, paths)])
    return kind
