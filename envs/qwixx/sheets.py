"""The layouts of Qwixx score sheets, which say which color and number each cell has.

A row is written as a string of eleven cells, such as "R2 R3 ... R12".
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value

# Kernels read these constants.
ROWS, COLUMNS = 4, 11
COLORS = ("red", "yellow", "green", "blue")
LETTERS = "RYGB"
SHUFFLED = "shuffled"
"""The value of the `sheet` keyword that deals a new random sheet for each episode."""

SHEETS = {
    "classic": [
        "R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12",
        "Y2 Y3 Y4 Y5 Y6 Y7 Y8 Y9 Y10 Y11 Y12",
        "G12 G11 G10 G9 G8 G7 G6 G5 G4 G3 G2",
        "B12 B11 B10 B9 B8 B7 B6 B5 B4 B3 B2",
    ],
    "mixx-a": [
        "Y2 Y3 Y4 B5 B6 B7 G8 G9 G10 R11 R12",
        "R2 R3 G4 G5 G6 G7 B8 B9 Y10 Y11 Y12",
        "B12 B11 B10 Y9 Y8 Y7 R6 R5 R4 G3 G2",
        "G12 G11 R10 R9 R8 R7 Y6 Y5 B4 B3 B2",
    ],
    "mixx-b": [
        "R10 R6 R2 R8 R3 R4 R12 R5 R9 R7 R11",
        "Y9 Y12 Y4 Y6 Y7 Y2 Y5 Y8 Y11 Y3 Y10",
        "G8 G2 G10 G12 G6 G9 G7 G4 G5 G11 G3",
        "B5 B7 B11 B9 B12 B3 B8 B10 B2 B6 B4",
    ],
}


class Cell(NamedTuple):
    """One cell of a sheet. `color` is an index into `COLORS`."""

    color: int
    number: int

    def __str__(self) -> str:
        return f"{LETTERS[self.color]}{self.number}"


def checked_sheet(sheet: object) -> str | list[str]:
    """Validate the `sheet` keyword, and return it in canonical form.

    That form is the name of a built-in sheet if the rows match one, and the four row strings
    otherwise.
    """
    if isinstance(sheet, str):
        return checks.choice("sheet (unless it is a list of four rows)", sheet, [*SHEETS, SHUFFLED])
    rows = checks.items("sheet (unless it is a sheet's name)", sheet, ROWS)
    spelled = [" ".join(map(str, _read_row(f"sheet[{i}]", row))) for i, row in enumerate(rows)]
    return next((name for name, known in SHEETS.items() if known == spelled), spelled)


def spell_rows(numbers: Sequence[int]) -> list[str]:
    """Return the four row strings of the sheet with these 44 numbers and the classic colors."""
    cells = [str(Cell(place // COLUMNS, number)) for place, number in enumerate(numbers)]
    return [" ".join(cells[COLUMNS * row : COLUMNS * (row + 1)]) for row in range(ROWS)]


class Sheet(list[list[Cell]]):
    """A sheet as four lists of cells, made from a validated `sheet` keyword.

    `rows_have_colors` is true if there is one row of each color, so that a color can name a row.
    """

    def __init__(self, sheet: str | list[str]) -> None:
        rows = SHEETS[sheet] if isinstance(sheet, str) else sheet
        super().__init__(_read_row("sheet", row) for row in rows)
        colors = [{cell.color for cell in row} for row in self]
        self.rows_have_colors = all({color} in colors for color in range(len(COLORS)))

    def row_name(self, row: int) -> str:
        return COLORS[self[row][0].color] if self.rows_have_colors else f"row {row + 1}"

    def find(self, name: str) -> int:
        """Return the action that crosses the cell with this name, such as "R7"."""
        return self._cell_names.index(name)

    @cached_property
    def _cell_names(self) -> list[str]:
        return [str(cell) for row in self for cell in row]

    def cell_name(self, action: int) -> str:
        row, column = divmod(action, COLUMNS)
        color, number = self[row][column]
        cell = f"{COLORS[color]} {number}"
        return cell if self.rows_have_colors else f"{self.row_name(row)} {cell}"

    def colors_left(self, closed: int) -> list[int]:
        """Return the colors whose die is still in the game, given the bit set of closed rows."""
        removed = {self[row][-1].color for row in range(ROWS) if (closed >> row) & 1}
        return [color for color in range(len(COLORS)) if color not in removed]


def _read_row(name: str, row: object) -> list[Cell]:
    """Parse and validate one row string. `name` identifies the row in error messages."""
    words = row.upper().replace(",", " ").split() if isinstance(row, str) else []
    if len(words) != COLUMNS:
        raise invalid_value(name, row, "a string of eleven cells, as in 'R2 R3 ... R12'")
    for word in words:
        if not re.fullmatch(f"[{LETTERS}]([2-9]|1[012])", word):
            raise invalid_value(f"a cell of {name}", word, "R, Y, G or B and a number, 2 to 12")
    read = [Cell(LETTERS.index(word[0]), int(word[1:])) for word in words]
    numbers = [cell.number for cell in read]
    for number in numbers:
        if numbers.count(number) > 1:
            raise InputError(f"{name} holds {number} twice: a row must have each of 2 to 12 once")
    return read
