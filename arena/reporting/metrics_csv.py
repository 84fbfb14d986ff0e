"""The columns of a `metrics.csv`, as dicegym, other programs and spreadsheets write it."""

import csv
import math
import re
from pathlib import Path

from dicegym.common.errors import InputError, invalid_value
from dicegym.common.files import MAX_RESULT_BYTES
from dicegym.common.text import read_text

Cells = dict[int, str]
"""A column's cells, by their line."""
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,\s'\u2019])\d{3}(?:\1\d{3})*(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.\s'\u2019])\d{3}(?:\1\d{3})*(?:,\d*)?"),
}
"""Numbers with their digits in threes, by their decimal mark."""
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)


class MetricsFile:
    """`steps`, `seconds` and `curve` are of the rows in which the column `measure` is filled."""

    def __init__(self, path: Path, measure: str) -> None:
        names = ["steps", "seconds", measure]
        self._delimiter, self._header, self._rows = _read_cells(path, names)
        steps = _readings({"steps": self._cells("steps")})
        # A count is seldom written with three decimals, so the other columns do not settle 250.000.
        if unclear := _ambiguity(steps):
            raise InputError(f"steps {unclear}: write them without separators")
        self._step_in_line = steps[0][0]
        lines = [line for line, cell in self._cells(measure).items() if cell]
        if not lines:
            raise InputError(f"the column {measure} of metrics.csv is empty")
        columns = {name: self._cells(name) for name in names[1:]}
        self._full = {name: {line: columns[name][line] for line in lines} for name in columns}
        self.steps = [self._step_in_line[line] for line in lines]
        self.seconds, self.curve = (list(each.values()) for each in self._numbers(self._full))

    def has(self, name: str) -> bool:
        return name in map(str.lower, self._header)

    def sparse(self, name: str) -> tuple[list[float], list[float | None]]:
        """The steps and values of a column's filled cells, with `None` for NaN and infinity."""
        filled = {line: cell for line, cell in self._cells(name).items() if cell}
        finite = {line: cell for line, cell in filled.items() if not _NOT_FINITE.fullmatch(cell)}
        numbers = self._numbers({name: finite} | self._full)[0]  # They show the decimal mark.
        return [self._step_in_line[line] for line in filled], [numbers.get(line) for line in filled]

    def _cells(self, name: str) -> Cells:
        """Letter case counts only where it tells two columns apart."""
        places = [i for i, each in enumerate(self._header) if each.lower() == name.strip().lower()]
        if len(places) > 1:
            places = [i for i in places if self._header[i] == name.strip()]
        if len(places) != 1:
            raise InputError(f"metrics.csv needs one column {name}")
        return {line: row[places[0]].strip() for line, row in self._rows.items()}

    def _numbers(self, columns: dict[str, Cells]) -> list[dict[int, float]]:
        readings = _readings(columns)
        if unclear := _ambiguity(readings):
            cells = (cell for each in columns.values() for cell in each.values())
            if self._delimiter != "," or any("," in cell for cell in cells):
                advice = "write it with a point, in a file with commas between its cells"
                raise InputError(f"a number {unclear}: {advice}")
        return readings[0]


def _read_cells(path: Path, names: list[str]) -> tuple[str, list[str], dict[int, list[str]]]:
    """The delimiter, the header, which is the first line with a cell `steps`, and the rows."""
    lines = read_text(path, MAX_RESULT_BYTES).splitlines()
    candidates = (
        (number, delimiter, [name.strip() for name in row])
        for number, line in enumerate(lines, 1)
        for delimiter in ",;\t"
        for row in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    )
    found = next((each for each in candidates if "steps" in map(str.lower, each[2])), None)
    if not found:
        raise InputError(f"metrics.csv needs a header with the columns {', '.join(names)}")
    start, delimiter, header = found
    for name in names:
        if [each.lower() for each in header].count(name) != 1:
            raise InputError(f"metrics.csv needs one column {name} in its header, line {start}")
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    rows = {line: row for line, row in enumerate(reader, start + 1) if "".join(row).strip()}
    if not rows:
        raise InputError("metrics.csv needs at least one row below its header")
    for line, row in rows.items():
        if len(row) != len(header):
            raise InputError(f"line {line} of metrics.csv has {len(row)} cells, not {len(header)}")
    return delimiter, header, rows


def _readings(columns: dict[str, Cells]) -> list[list[dict[int, float]]]:
    """The columns' numbers with a decimal point, and with a decimal comma, where all cells fit."""
    readings, failures = [], []
    for mark in _GROUPED:
        numbers = [
            {line: _number(cell, mark) for line, cell in cells.items()}
            for cells in columns.values()
        ]
        wrong = [
            (name, line)
            for name, values in zip(columns, numbers, strict=True)
            for line, value in values.items()
            if not math.isfinite(value)
        ]
        if wrong:
            failures.append(wrong)
        else:
            readings.append(numbers)
    if not readings:
        name, line = min(failures, key=len)[0]
        cell, allowed = columns[name][line], "a number, such as 0.5"
        if any(math.isfinite(_number(cell, mark)) for mark in _GROUPED):
            allowed = "written with the same decimal mark as the other numbers"
        raise invalid_value(f"{name} in line {line} of metrics.csv", cell, allowed)
    return readings


def _ambiguity(readings: list[list[dict[int, float]]]) -> str | None:
    for first, second in zip(readings[0], readings[-1], strict=True):
        for line, value in first.items():
            if value != second[line]:
                return f"in line {line} of metrics.csv may be {value:g} or {second[line]:g}"
    return None


def _number(cell: str, mark: str) -> float:
    """NaN if it is no number with this decimal mark."""
    text = cell.replace("\N{MINUS SIGN}", "-").removesuffix("%").strip()
    if grouped := _GROUPED[mark].fullmatch(text):
        text = text.replace(grouped[1], "")
    if mark == "," and "." in text:
        return math.nan
    try:
        return float(text.replace(mark, ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return math.nan
