"""The plain tables of a report. Each has an estimate in every row, and is also a CSV file."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from dicegym.experiments.report.aggregates import Estimate
from dicegym.experiments.report.comparison import ReportComparison
from dicegym.experiments.report.finals import estimate_text, finals
from dicegym.experiments.report.reading.reported_run import ILLEGAL_RATE
from dicegym.experiments.report.result import ReportResult, Row
from dicegym.experiments.report.rows import last_step
from dicegym.train.results.measures import MEASURES

STEPS_NOTE = "The steps are the most that any of the seeds took."


class EstimateTable(NamedTuple):
    headings: list[str]
    """The last heading is the name of the estimate."""
    rows: list[tuple[list[str], Estimate]]

    @classmethod
    def of_rows(cls, headings: list[str], rows: Sequence[Row]) -> "EstimateTable":
        """Take rows whose last three values are an estimate and the ends of its interval."""
        values = [list(row.values()) for row in rows]
        return cls(headings, [(each[:-3], Estimate(*each[-3:])) for each in values])

    def as_text(self) -> list[list[str]]:
        """List the headings and then the rows, with each estimate and its interval in one cell."""
        rows = [[*words, " ".join(estimate_text(each)).strip()] for words, each in self.rows]
        return [self.headings, *rows]

    def as_csv(self) -> str:
        rows = [[*words, *estimate] for words, estimate in self.rows]
        frame = pd.DataFrame(rows, columns=[*self.headings, "low", "high"])
        # A spreadsheet would run a name such as `=1+1` as a formula, unless a quote precedes it.
        safe = frame.replace(r"^(?=\s*[=+@-]|[\t\r])", "'", regex=True)
        return str(safe.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def differences_as_text(result: ReportResult) -> list[list[str]]:
    """List the headings and the rows of the differences, each with the measure that it is in."""
    measures = {row["task"]: MEASURES[row["ranked_by"]].title for row in result.rows}
    rows = [
        {"task": row["task"], "measure": measures[row["task"]]} | row for row in result.differences
    ]
    headings = ["task", "measure", "algorithm", "minus", "difference"]
    return EstimateTable.of_rows(headings, rows).as_text()


def by_task(comparison: ReportComparison) -> EstimateTable:
    """Make a row for each task, algorithm and measure."""
    rows = []
    for each in comparison.experiments:
        names = [each.task, each.algorithm]
        if not each.runs:
            rows.append(([*names, each.seeds_text(), "", ""], Estimate(math.nan)))
            continue
        for final in finals(comparison.tasks[each.task], each.algorithm).values():
            if final.column != ILLEGAL_RATE.name or any(final.values.values()):
                counts = [each.seeds_text(len(final.values)), str(last_step(each.runs))]
                rows.append(([*names, *counts, final.title], final.estimate))
    return EstimateTable(["task", "algorithm", "seeds", "steps", "measure", "mean"], rows)
