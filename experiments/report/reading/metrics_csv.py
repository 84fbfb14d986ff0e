"""The columns of a `metrics.csv`, as dicegym, other programs and spreadsheets write it."""

import io
import re
from pathlib import Path

import pandas as pd

from dicegym.common.errors import InputError, invalid_value
from dicegym.common.files import MAX_RESULT_BYTES
from dicegym.common.text import read_text

_STEPS_CELL = re.compile(r'(?:^|([,;\t])) *"? *steps *"? *(?:([,;\t])|$)', re.IGNORECASE)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,\s'\u2019])\d{3}(?:\1\d{3})*(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.\s'\u2019])\d{3}(?:\1\d{3})*(?:,\d*)?"),
}
"""For each decimal mark, a pattern of numbers with thousands separators, such as 1,000.5."""
_NO_VALUE = {"", "na", "n/a", "#n/a", "<na>", "null", "none"}
"""How R, spreadsheets and other programs write a cell that has no value."""
_NAN = {"nan", "-nan"}


class MetricsFile:
    """A parsed metrics.csv. Its header is the first line that has a cell `steps`.

    Each column that it returns is indexed by the numbers of the file's lines.
    """

    def __init__(self, path: Path, main_column: str) -> None:
        lines = read_text(path, MAX_RESULT_BYTES).splitlines()
        headers = (
            (n, found) for n, line in enumerate(lines) if (found := _STEPS_CELL.search(line))
        )
        start, found = next(headers, (0, None))
        if found is None:
            columns = f"steps, seconds, {main_column}"
            raise InputError(f"metrics.csv needs a header with the columns {columns}")
        separator = found[1] or found[2] or ","
        try:
            table = pd.read_csv(
                io.StringIO("\n".join(lines)),
                sep=separator,
                header=None,
                skiprows=start,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            ).map(str.strip)
        except pd.errors.ParserError as error:
            raise InputError(f"metrics.csv cannot be read: {error}".strip()) from None
        table.index += start + 1
        self._cells = table[1:].set_axis(table.iloc[0], axis=1)
        self._no_value = _NO_VALUE
        # If rows without an evaluation say NaN, then NaN is this file's way to leave a cell empty.
        if self._filled(main_column).str.lower().isin(_NAN).any():
            self._no_value = _NO_VALUE | _NAN
        # Infer the decimal mark from the times and the main measure: all their cells must parse
        # with it. A comma-separated file uses a point, unless those cells contain commas.
        known = [
            *(self._filled("seconds") if self.has("seconds") else ()),
            *self._filled(main_column),
        ]
        is_plain = separator == "," and not any("," in cell for cell in known)
        fitting = [mark for mark in _GROUPED if None not in (_number(c, mark) for c in known)]
        self._marks = ["."] if is_plain else fitting or ["."]

    def has(self, name: str) -> bool:
        return name.lower() in self._cells.columns.str.lower()

    def steps(self) -> pd.Series:
        """Read the `steps` column, and raise an error if its values depend on the decimal mark.

        Nobody writes a count with three decimals, so `250.000` may mean 250,000 even if the other
        columns use a decimal point. It is therefore refused as ambiguous.
        """
        return self._read("steps", list(_GROUPED))

    def column(self, name: str) -> pd.Series:
        """Read the cells of a column that are not empty. They may be NaN or infinite."""
        return self._read(name, self._marks)

    def _filled(self, name: str) -> pd.Series:
        """Return the cells of a column that have a value.

        The name's letter case is ignored, unless a column matches the name exactly.
        """
        names = self._cells.columns
        picked = names == name if name in names else names.str.lower() == name.lower()
        if picked.sum() != 1:
            raise InputError(f"metrics.csv needs one column {name} in its header")
        cells = self._cells.loc[:, picked].iloc[:, 0]
        return cells[~cells.str.lower().isin(self._no_value)]

    def _read(self, name: str, marks: list[str]) -> pd.Series:
        cells = self._filled(name)
        readings = [[_number(cell, mark) for cell in cells] for mark in marks]
        if not (fitting := [numbers for numbers in readings if None not in numbers]):
            line = cells.index[readings[0].index(None)]
            allowed = "a number, with the same decimal mark as the others"
            raise invalid_value(f"{name} in line {line} of metrics.csv", cells[line], allowed)
        for line, one, other in zip(cells.index, fitting[0], fitting[-1], strict=True):
            if repr(one) != repr(other):
                raise InputError(
                    f"{name} in line {line} of metrics.csv may be {one:g} or {other:g}: write it "
                    "without thousands separators, and use a comma-separated file with decimal "
                    "points"
                )
        return pd.Series(fitting[0], cells.index, float)


def _number(cell: str, mark: str) -> float | None:
    """Read a cell with this decimal mark, or return `None` if it is no such number."""
    text = cell.replace("\N{MINUS SIGN}", "-").removesuffix("%").strip()
    if grouped := _GROUPED[mark].fullmatch(text):
        text = text.replace(grouped[1], "")
    if mark == "," and "." in text:
        return None
    try:
        return float(text.replace(mark, ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        return None
