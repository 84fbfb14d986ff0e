"""Finished runs as a page of plots and tables, with figures for a paper."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from dicegym.common import checks
from dicegym.common.errors import invalid_value
from dicegym.common.imports import require
from dicegym.experiments.report.reading.selection import Selection
from .result import ReportResult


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
            runs with the same labels differ in their task or their settings, or `out` holds other
            files and no report.
        MissingExtraError: The extra `report` is not installed.
    """
    require("report", "matplotlib", "pandas")
    from .contents import write_report

    given = [sources] if isinstance(sources, str) or not isinstance(sources, Iterable) else sources
    if not (paths := [_path("a source", source) for source in given]):
        raise invalid_value("sources", sources, "at least one folder or suite's name")
    home = next((path for path in paths if path.expanduser().is_dir()), Path())
    folder = home / "report" if out is None else _path("out", out)
    accept_changes = checks.flag("accept_changes", accept_changes)
    return write_report(paths, folder.expanduser(), Selection(tasks, algorithms), accept_changes)


def _path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise invalid_value(name, value, "a path")
    return Path(value)
