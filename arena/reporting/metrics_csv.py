"""The columns of a `metrics.csv`, as dicegym, other programs and spreadsheets write it."""

import csv
import math
import re
from pathlib import Path

from dicegym.common.errors import InputError, invalid_value
from dicegym.common.files import MAX_RESULT_BYTES
from dicegym.common.notices import warn
from dicegym.common.text import read_text

Cells = dict[int, str]
"""A column's cells, by their line."""
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,\s'\u2019])\d{3}(?:\1\d{3})*(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.\s'\u2019])\d{3}(?:\1\d{3})*(?:,\d*)?"),
}
"""Numbers with their digits in threes, by their decimal mark."""


def read_metrics(path: Path, measure: str) -> list[list[float]]:
    """The columns `steps`, `seconds` and `measure`."""
    delimiter, columns = _read_cells(path, ["steps", "seconds", measure])
    steps = _readings({"steps": columns.pop("steps")})
    others = _readings(columns)
    # A count is seldom written with three decimals, so the other columns do not settle 250.000.
    if unclear := _ambiguity(steps):
        raise InputError(f"steps {unclear}: write them without separators")
    if unclear := _ambiguity(others):
        if any("," in cell for cells in columns.values() for cell in cells.values()):
            raise InputError(f"a number {unclear}: write it with a point and no commas")
        if delimiter != ",":
            warn(f"{path}: a number {unclear}. It is read as the first.")
    return [list(cells.values()) for cells in (*steps[0], *others[0])]


def _read_cells(path: Path, names: list[str]) -> tuple[str, dict[str, Cells]]:
    """The header is the first line with a cell `steps`, which also shows the delimiter."""
    lines = read_text(path, MAX_RESULT_BYTES).splitlines()
    candidates = (
        (number, delimiter, [name.strip().lower() for name in row])
        for number, line in enumerate(lines, 1)
        for delimiter in ",;\t"
        for row in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    )
    if not (found := next((each for each in candidates if "steps" in each[2]), None)):
        raise InputError(f"metrics.csv needs a header with the columns {', '.join(names)}")
    start, delimiter, header = found
    for name in names:
        if header.count(name) != 1:
            raise InputError(f"metrics.csv needs one column {name} in its header, line {start}")
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    rows = {line: row for line, row in enumerate(reader, start + 1) if "".join(row).strip()}
    if not rows:
        raise InputError("metrics.csv needs at least one row below its header")
    for line, row in rows.items():
        if len(row) != len(header):
            raise InputError(f"line {line} of metrics.csv has {len(row)} cells, not {len(header)}")
    return delimiter, {
        name: {line: row[header.index(name)].strip() for line, row in rows.items()}
        for name in names
    }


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
