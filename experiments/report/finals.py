"""What the seeds of an experiment measured at their last evaluation."""

import json
import math
from typing import NamedTuple

import numpy as np

from dicegym.experiments.report.reading.reported_run import ILLEGAL_RATE
from .aggregates import Estimate, over_seeds
from .comparison import TaskComparison
from .series import Curve, Source


class Final(NamedTuple):
    """One measure of one algorithm on one task."""

    column: str
    title: str
    possible: tuple[float, float]
    lower_is_better: bool
    values: dict[int, float]
    """Each seed's final value, for the seeds that have this measure."""

    @property
    def estimate(self) -> Estimate:
        return over_seeds(np.array(list(self.values.values())), self.possible)


def finals(task: TaskComparison, algorithm: str) -> dict[str, Final]:
    """List the measures that tables show, by their columns. The first is the main measure."""
    found: dict[str, Final] = {}
    runs = task.experiments[algorithm].runs
    for run, curves in zip(runs, task.curves[algorithm], strict=True):
        evaluations = set()
        for column, curve in curves.items():
            is_main = curve.extra not in evaluations  # Each evaluation's main measure comes first.
            evaluations.add(curve.extra)
            is_shown = is_main or curve.measure.always_reported or curve.measure.name == "regret"
            is_last = curve.clocks["steps"][-1] == run.steps[-1] and np.isfinite(curve.values[-1])
            if is_shown and is_last and curve.source is not Source.METRIC:
                new = Final(
                    column, _title(curve), curve.possible, curve.measure.lower_is_better, {}
                )
                found.setdefault(column, new).values[run.seed] = float(curve.values[-1])
    if rates := {run.seed: run.illegal_rate for run in runs if run.illegal_rate is not None}:
        rate = ILLEGAL_RATE
        found[rate.name] = Final(rate.name, rate.title, rate.possible, rate.lower_is_better, rates)
    return found


def _title(curve: Curve) -> str:
    title = f"{curve.extra}: {curve.title}" if curve.extra else curve.title
    return f"{title} ({curve.rules})" if curve.rules else title


def estimate_text(estimate: Estimate) -> tuple[str, str]:
    """Format a value and its interval with three decimals, or up to five for tiny numbers."""
    if math.isnan(estimate.value):
        return "", ""
    largest = np.nanmax(np.abs(estimate))
    digits = 3 if largest >= 0.01 or largest == 0 else 4 if largest >= 0.001 else 5
    value, low, high = (f"{number:z.{digits}f}" for number in estimate)
    return value, "" if math.isnan(estimate.low) else f"[{low}, {high}]"


def value_text(value: object) -> str:
    """Write the value of a config key."""
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
