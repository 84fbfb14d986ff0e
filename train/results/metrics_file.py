"""A run's `metrics.csv`, which has a row for each evaluation."""

import csv
import io
import logging
from pathlib import Path
from typing import Any

from dicegym.common.files import write_text
from dicegym.common.outputs import back_up

Row = dict[str, Any]
"""One evaluation's numbers by their columns. An empty cell is `None`."""
_FILE, _SPARE_FILE = "metrics.csv", "metrics-latest.csv"


def read_metrics(run: Path) -> list[Row]:
    """Read the rows that a stopped run wrote. A missing or malformed file gives no rows."""
    path = run / (_SPARE_FILE if (run / _SPARE_FILE).exists() else _FILE)
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        rows = [{key: _number(cell) for key, cell in row.items()} for row in csv.DictReader(lines)]
    except (OSError, ValueError, AttributeError, csv.Error):
        return []
    has_clock = all(None not in (row.get("steps"), row.get("seconds")) for row in rows)
    return rows if has_clock else []


class MetricsWriter:
    """Rewrites metrics.csv at each evaluation.

    If the file is not what the run last wrote, as after a user's edit, it is backed up first.
    """

    def __init__(self, run: Path) -> None:
        self._run = run
        self._written = ""

    def expect(self, rows: list[Row]) -> None:
        """Note that the run wrote these rows before it was resumed, so they need no backup."""
        self._written = _as_csv(rows)

    def write(self, rows: list[Row]) -> str | None:
        """Write the rows. If they had to go to a spare file, return a notice that says so."""
        path, text = self._run / _FILE, _as_csv(rows)
        try:
            # A prefix of the expected text is accepted too, since a run that was killed just after
            # a checkpoint has not written that checkpoint's row.
            if path.exists() and not self._written.encode().startswith(path.read_bytes()):
                back_up(self._run, [_FILE])
            write_text(path, text)
        except PermissionError:  # On Windows, while a spreadsheet has the file open.
            write_text(self._run / _SPARE_FILE, text)
            notice = f"{_FILE} is in use and out of date: {_SPARE_FILE} is to take its place"
            logging.getLogger(__name__).warning("In %s, %s", self._run, notice)
            return notice
        self._written = text
        (self._run / _SPARE_FILE).unlink(missing_ok=True)
        return None


def _number(cell: str) -> int | float | None:
    return None if not cell else int(cell) if cell.lstrip("-").isdigit() else float(cell)


def _as_csv(rows: list[Row]) -> str:
    table = io.StringIO()
    columns = dict.fromkeys(key for row in rows for key in row)
    writer = csv.DictWriter(table, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return table.getvalue()
