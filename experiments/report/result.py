"""What `dicegym.report` returns. It imports matplotlib only when it is asked for a plot."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .comparison import ReportComparison

Row = dict[str, Any]
"""One row of a table. Its values are names and numbers, and an unknown number is NaN."""


@dataclass(frozen=True)
class ReportResult:
    """A report's results. `pandas.DataFrame` takes each list of rows. Unknown numbers are NaN.

    In `rows` and `seed_rows`, `measure` is the win share, the expected score or the mean score. If
    a task is ranked by `regret` or `exploitability`, those values are in a column of that name.
    `score` is NaN for runs that are not ranked.

    Where the runs have them, these two lists also have `illegal_rate`, and columns such as
    `NAME/win_share` for extra agents and evaluations. In `rows`, those come with `_low` and
    `_high`. An arm of a sweep has `sweep`, the algorithm that it came from, and `sweep/KEY`.
    `seed_rows` has each logged metric's last value as `metrics/NAME`.

    Attributes:
        out: The folder with the report's files.
        runs: How many finished runs the report has.
        rows: For each task and algorithm: `seeds` out of `planned_seeds`, the most `steps` that a
            seed took, the `measure` with its `mean` and its 95% interval from `low` to `high`, the
            mean normalized `score` that the overall ranking uses, and the measure that the task is
            `ranked_by`.
        seed_rows: For each run: `seed`, `steps`, `seconds`, the `measure`'s `value`, and `score`.
        overall: For each ranked algorithm, the best first: `interquartile_mean`, `low`, `high`.
        improvement: The `probability` that a run of `algorithm` beats a run of `against`.
        differences: For each `task` and each pair of algorithms that are comparable on it: the
            mean of `algorithm` minus that of `against`, as `difference`, with its 95% interval
            from `low` to `high`. It is in the measure that the task is ranked by, and `algorithm`
            is the one with the better mean.
        curves: For each value that a run measured or logged: `task`, `algorithm`, `seed`,
            `measure`, `steps`, `games`, `seconds` and `value`.
        table: The table by task as the command prints it, with its headings first.
        warnings: Everything that is left out or not ranked, and the runs' own warnings.
    """

    out: Path
    runs: int
    rows: list[Row] = field(repr=False)
    seed_rows: list[Row] = field(repr=False)
    overall: list[Row] = field(repr=False)
    improvement: list[Row] = field(repr=False)
    differences: list[Row] = field(repr=False)
    curves: list[Row] = field(repr=False)
    table: list[list[str]] = field(repr=False)
    warnings: list[str]
    _comparison: "ReportComparison" = field(repr=False, compare=False)

    @property
    def page(self) -> Path:
        """The HTML page, which needs no other file."""
        return self.out / "report.html"

    def plot(
        self,
        task: str,
        measure: str | None = None,
        x: str = "steps",
        ax: "Axes | None" = None,
        *,
        algorithms: str | Sequence[str] | None = None,
    ) -> "Axes":
        """Draw one task's curves, with a line and a band for each algorithm, and a legend.

        Unlike the report's own figures, this follows your matplotlib settings.

        Dollar signs in the runs' names are drawn as they are, but labels that you set on the axes
        may contain math.

        Args:
            task: The task's name. A published task may also be named as in a suite, such as
                `"standard-v1/snowman-self-play"`.
            measure: One of the task's measures in `curves`, such as `"exploitability"`, a logged
                metric, or an extra agent's `"anchor/exploitability"`. The default is the one in
                the report's learning curves.
            x: `"steps"`, `"games"` or `"seconds"`.
            ax: The axes to draw on, which may hold earlier curves. The default is a new figure.
            algorithms: Only these algorithms. Each keeps the color that it has in the report.

        Returns:
            The axes. Each line's label is its text in the legend.

        Raises:
            InputError: The report has no such task, measure or algorithm, or no run has recorded
                `x`.
        """
        from dicegym.experiments.report.figures.plots import plot

        return plot(self._comparison, task, measure, x, ax, algorithms)

    def to_dict(self) -> dict[str, object]:
        """Return what `dicegym report --json` prints. It has `None` in the place of NaN."""
        lists = {"rows": self.rows, "seed_rows": self.seed_rows, "overall": self.overall}
        lists |= {"improvement": self.improvement, "differences": self.differences}
        lists |= {"curves": self.curves}
        return {
            "page": str(self.page),
            "runs": self.runs,
            **{name: [*map(_without_nan, rows)] for name, rows in lists.items()},
            "table": self.table,
            "warnings": self.warnings,
        }


def _without_nan(row: Mapping[str, object]) -> dict[str, object]:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
