"""Muon's Newton-Schulz iteration, for the matrices of a small network on the CPU.

At these sizes, torch's matrix products reach less than half of the processor's speed, and each of
its calls costs as much as a small product.
"""

import math

import numpy as np

from dicegym.agents.neural.compiled.registers import PerThread, transpose
from dicegym.common.compiled import vectors
from dicegym.common.compiled.jit import Array, jit_function, kernel
from dicegym.common.compiled.vectors import aligned_zeros
from .backward import STRIP, broadcast_strip, four_rows_times_strip, load_strip

MOST_ENTRIES = 128 * 128
"""Larger matrices are left to torch, whose products make better use of the cache and of threads."""


@jit_function
def _add_product(
    out: Array, keep: float, base: Array, scale: float, left: Array, right: Array
) -> None:
    """Write `keep * base + scale * left @ right`, leaving out any surplus columns of `left`."""
    for column in range(0, out.shape[1], STRIP):
        for row in range(0, len(out), 4):
            four = four_rows_times_strip(left, row, len(out), right, column, len(right))
            for n in range(min(4, len(out) - row)):
                at = (row + n) * out.shape[1] + column
                kept = broadcast_strip(keep) * load_strip(base, at)
                vectors.store(out, at, kept + broadcast_strip(scale) * four[n])


@kernel
def _iterate(
    matrix: Array,
    steps: int,
    coefficients: tuple[float, float, float],
    least_norm: float,
    wide: Array,
    squares: Array,
    transposed: Array,
    result: Array,
) -> None:
    (rows, columns), (a, b, c) = matrix.shape, coefficients
    x, following = wide[0], wide[1]
    gram, polynomial, zeros = squares[0], squares[1], squares[2]
    total = 0.0
    for row in range(rows):
        for column in range(columns):
            total += matrix[row, column] ** 2
    scale = np.float32(1 / max(math.sqrt(total), least_norm))
    for row in range(rows):
        for column in range(columns):
            x[row, column] = scale * matrix[row, column]
    for _ in range(steps):
        transpose(x, transposed)
        _add_product(gram, 0.0, zeros, 1.0, x, transposed[:columns])
        _add_product(polynomial, b, gram, c, gram, gram)
        _add_product(following, a, x, 1.0, polynomial, x)
        x, following = following, x
    for row in range(rows):
        for column in range(columns):
            result[row, column] = x[row, column]


def _new_scratch(rows: int, columns: int) -> tuple[Array, Array, Array]:
    """Make matrices whose rows are padded to whole strips. The padding never enters a result."""
    short, long = (math.ceil(size / STRIP) * STRIP for size in (rows, columns))
    return aligned_zeros(2, rows, long), aligned_zeros(3, rows, short), aligned_zeros(long, short)


_scratch = PerThread(_new_scratch)


def newton_schulz(
    matrix: Array, steps: int, coefficients: tuple[float, float, float], least_norm: float
) -> Array:
    """Normalize a float32 matrix that is no taller than wide, and run `steps` iterations on it."""
    result = np.empty_like(matrix)
    _iterate(matrix, steps, coefficients, least_norm, *_scratch.get(*matrix.shape), result)
    return result
