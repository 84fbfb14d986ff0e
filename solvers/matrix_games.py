"""Solves small two-player zero-sum matrix games exactly, inside compiled kernels."""

import numpy as np

from dicegym.common.compiled.jit import Record, jit_function

MAX_SIZE = 36
_TINY = 1e-12
_SHIFT = 2.0  # Payoffs lie in [-1, 1], and the linear program needs them positive.

MATRIX_GAME = [
    ("payoffs", "f8", (MAX_SIZE, MAX_SIZE)),
    ("row_probs", "f8", MAX_SIZE),
    ("column_probs", "f8", MAX_SIZE),
    ("tableau", "f8", (MAX_SIZE + 1, MAX_SIZE + 1)),
    ("row_labels", "i8", MAX_SIZE),
    ("column_labels", "i8", MAX_SIZE),
]
"""The fields of the record that `solve_matrix` works in, since kernels cannot allocate.

The caller fills `payoffs`, and reads the strategies from `row_probs` and `column_probs`. The labels
say which variable each row and column of the simplex tableau currently stands for.
"""


@jit_function
def solve_matrix(matrix: Record, rows: int, columns: int) -> float:
    """Solve the game `matrix.payoffs[:rows, :columns]`, in which the row player maximizes.

    Return the game's value, and write both equilibrium strategies into `matrix`.

    The payoffs are shifted to be positive. The linear program is then: maximize `sum(y)` subject to
    `payoffs @ y <= 1` and `y >= 0`. Its optimum is one over the shifted value. The normalized `y`
    is the column player's strategy, and the dual solution gives the row player's. It is solved by
    the simplex method with Bland's rule, which prevents cycling.
    """
    tableau = matrix.tableau
    for row in range(rows):
        for column in range(columns):
            tableau[row, column] = matrix.payoffs[row, column] + _SHIFT
        tableau[row, columns], matrix.row_labels[row], matrix.row_probs[row] = (
            1.0,
            columns + row,
            0.0,
        )
    for column in range(columns):
        tableau[rows, column], matrix.column_labels[column] = -1.0, column
        matrix.column_probs[column] = 0.0
    tableau[rows, columns] = 0.0

    for _ in range(20 * MAX_SIZE):
        entering = leaving = -1
        for column in range(columns):
            if tableau[rows, column] < -_TINY and (
                entering < 0 or matrix.column_labels[column] < matrix.column_labels[entering]
            ):
                entering = column
        if entering < 0:
            break
        least = np.inf
        for row in range(rows):
            if tableau[row, entering] > _TINY:
                ratio = tableau[row, columns] / tableau[row, entering]
                if ratio < least or (
                    ratio == least and matrix.row_labels[row] < matrix.row_labels[leaving]
                ):
                    least, leaving = ratio, row
        if leaving < 0:
            break
        _pivot(matrix, rows, columns, leaving, entering)

    scale = 1 / tableau[rows, columns]
    for row in range(rows):
        if matrix.row_labels[row] < columns:
            matrix.column_probs[matrix.row_labels[row]] = max(tableau[row, columns] * scale, 0.0)
    for column in range(columns):
        if matrix.column_labels[column] >= columns:
            label = matrix.column_labels[column] - columns
            matrix.row_probs[label] = max(tableau[rows, column] * scale, 0.0)
    return float(scale - _SHIFT)


@jit_function
def _pivot(matrix: Record, rows: int, columns: int, leaving: int, entering: int) -> None:
    """Do one simplex pivot: swap the variable of row `leaving` with that of column `entering`."""
    tableau = matrix.tableau
    inverse = 1 / tableau[leaving, entering]
    tableau[leaving, entering] = 1.0
    for column in range(columns + 1):
        tableau[leaving, column] *= inverse
    for row in range(rows + 1):
        if row != leaving:
            factor, tableau[row, entering] = tableau[row, entering], 0.0
            for column in range(columns + 1):
                tableau[row, column] -= factor * tableau[leaving, column]
    matrix.row_labels[leaving], matrix.column_labels[entering] = (
        matrix.column_labels[entering],
        matrix.row_labels[leaving],
    )
