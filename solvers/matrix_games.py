"""Small zero-sum matrix games, solved exactly inside kernels."""

import numpy as np

from dicegym.common.jit import Record, jit_function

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


@jit_function
def solve_matrix(matrix: Record, rows: int, columns: int) -> float:
    """The value for the row player of the top left of `payoffs`. Fills in both strategies.

    The simplex method with Bland's rule, on: maximise sum(y) where payoffs @ y <= 1.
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
