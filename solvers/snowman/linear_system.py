"""Solves x = r + P x, where P is a sparse matrix of transition probabilities.

The rows of P may add up to almost 1, so that plain iteration would take many thousands of steps.
SciPy's solvers are not used, because their sums depend on the number of BLAS threads.
"""

from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array, kernel

_MAX_STEPS = 150
_PRECISION = 1e-9
"""The error that may remain in an equation. The solution's is larger by the length of a loop."""


class System(NamedTuple):
    """The equations. Row i of P has the entries from `starts[i]` up to `starts[i + 1]`."""

    constants: Array
    starts: Array
    columns: Array
    probs: Array


@kernel
def _gauss_seidel(system: System, constants: Array, x: Array) -> None:
    """Set each `x[i]` to `constants[i] + (P x)[i]` in place, from the last row to the first."""
    for row in range(len(x) - 1, -1, -1):
        total = constants[row]
        for entry in range(system.starts[row], system.starts[row + 1]):
            total += system.probs[entry] * x[system.columns[entry]]
        x[row] = total


def _swept(system: System, constants: Array, x: Array) -> Array:
    _gauss_seidel(system, constants, x := x.copy())
    return x


def _dot(one: Array, other: Array) -> np.float64:
    return np.float64((one * other).sum())


def _bicgstab(system: System) -> Array:
    """Approach the fixed point of a Gauss-Seidel sweep by van der Vorst's method BiCGSTAB."""
    x = zeros = np.zeros(len(system.constants))
    error = direction = first_error = _swept(system, system.constants, zeros)
    for _ in range(_MAX_STEPS):
        if not abs(error).max() > _PRECISION / 2:  # After a breakdown, the error is NaN.
            break
        moved = direction - _swept(system, zeros, direction)
        along = _dot(first_error, moved)
        step = _dot(first_error, error) / along
        x, error = x + step * direction, error - step * moved
        if abs(error).max() <= _PRECISION / 2:
            break
        turned = error - _swept(system, zeros, error)
        weight = _dot(turned, error) / _dot(turned, turned)
        x, error = x + weight * error, error - weight * turned
        kept = _dot(first_error, error) / (along * weight)
        direction = error + kept * (direction - weight * moved)
    return x


def solve_from_below(system: System) -> Array:
    """Return the solution. If it is not found, return a plain iterate on the way there from 0."""
    with np.errstate(all="ignore"):
        x = _bicgstab(system)
        if abs(_swept(system, system.constants, x) - x).max() < _PRECISION:
            return x
    x = np.zeros(len(x))
    for _ in range(_MAX_STEPS):
        _gauss_seidel(system, system.constants, x)
    return x
