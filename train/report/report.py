"""Finished runs as a page of plots and tables, with figures for a paper."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dicegym.common.errors import invalid_value
from dicegym.common.imports import require
from .selection import Selection


@dataclass(frozen=True)
class ReportResult:
    """`pandas.DataFrame` takes each list of rows. A figure that is not known is NaN.

    Attributes:
        out: The folder with the report's files.
        runs: How many runs are in it.
        rows: For each task and algorithm: `seeds`, `steps`, the `measure` with its `mean` and 95%
            interval from `low` to `high`, and the mean `score` that is ranked.
        seed_rows: For each run: `seed`, `steps`, `seconds`, the `measure`'s `value`, and `score`.
        overall: For each ranked algorithm, the best first: `interquartile_mean`, `low`, `high`.
        improvement: The `probability` that a run of `algorithm` beats one of `against`.
        table: The table by task as the command prints it, with its headings first.
        warnings: All that is left out, or may not be like the rest.
    """

    out: Path
    runs: int
    rows: list[dict[str, Any]] = field(repr=False)
    seed_rows: list[dict[str, Any]] = field(repr=False)
    overall: list[dict[str, Any]] = field(repr=False)
    improvement: list[dict[str, Any]] = field(repr=False)
    table: list[list[str]] = field(repr=False)
    warnings: list[str]

    @property
    def page(self) -> Path:
        """The HTML page, which needs no other file."""
        return self.out / "report.html"

    def to_dict(self) -> dict[str, Any]:
        """Return what `dicegym report --json` prints. It has `None` in the place of NaN."""
        lists = {
            name: getattr(self, name) for name in ("rows", "seed_rows", "overall", "improvement")
        }
        return {
            "page": str(self.page),
            "runs": self.runs,
            **{name: [*map(_without_nan, rows)] for name, rows in lists.items()},
            "table": self.table,
            "warnings": self.warnings,
        }


def _without_nan(row: dict[str, Any]) -> dict[str, Any]:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}


def report(
    sources: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | os.PathLike[str] | None = None,
    *,
    tasks: str | Sequence[str] | None = None,
    algorithms: str | Sequence[str] | None = None,
    accept_changes: bool = False,
) -> ReportResult:
    """Compare finished runs over their seeds, and write plots, tables and a page that shows them.

    Args:
        sources: One or several of: a folder with runs at any depth, a report's `runs.json`, and
            the name of a suite with published results, such as `"standard-v1"`.
        out: A new folder, or one with a report to replace. The default is `report` in the first
            source that is a folder, or else in the current folder.
        tasks: Only these tasks, in this order. The default is all, in the order of the sources
            and of their suites.
        algorithms: Only these algorithms, in this order.
        accept_changes: Pool and rank runs even though the code that their configs name changed
            between them. The report then says which seeds ran which version.

    Returns:
        The results with 95% intervals, the warnings, and the folder.
        `pandas.DataFrame(result.rows)` has a row for each task and algorithm.

    Raises:
        InputError: A source, task or algorithm has no finished run, a run's files are faulty,
            unlike runs share a name, or `out` holds other files and no report.
        MissingExtraError: The extra `report` is not installed.
    """
    require("report", "jinja2", "matplotlib", "pandas")
    from .contents import write_report

    given = [sources] if isinstance(sources, str) or not isinstance(sources, Iterable) else sources
    if not (paths := [_path("a source", source) for source in given]):
        raise invalid_value("sources", sources, "at least one folder or suite's name")
    home = next((path for path in paths if path.expanduser().is_dir()), Path())
    folder = home / "report" if out is None else _path("out", out)
    return ReportResult(
        **write_report(paths, folder.expanduser(), Selection(tasks, algorithms), accept_changes)
    )


def _path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise invalid_value(name, value, "a path")
    return Path(value)
