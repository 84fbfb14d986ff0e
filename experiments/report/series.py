"""Everything that a run measured over time, in one form: a `Curve` for each column."""

import enum
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.experiments.report.reading.reported_run import (
    EXPECTED_SCORE,
    ReportedRun,
    Series,
    measure_called,
)
from dicegym.train.results.measures import MEASURES, Measure

CLOCKS = ("steps", "games", "seconds")
"""The quantities that can be a curve's x axis. The report's code calls them clocks."""


class Source(enum.Enum):
    """Where a curve's values come from."""

    AGENT = enum.auto()
    """The evaluation of the run's own agent."""
    EXTRA_AGENT = enum.auto()
    """The same evaluation, of a further agent such as the averaged weights."""
    EXTRA_EVALUATION = enum.auto()
    """One of the config's `evaluation.extra`, of the run's own agent."""
    METRIC = enum.auto()
    """A value that the algorithm logged."""


@dataclass(frozen=True)
class Curve:
    """One measure of one run. NaN stands for a value or a time that is not known."""

    source: Source
    extra: str
    """The name of the extra agent or the extra evaluation, and otherwise empty."""
    measure: Measure
    title: str
    """The measure's title, with the opponent if the measure depends on one."""
    values: Array
    clocks: Mapping[str, Array]
    """When each value was measured, by the names in `CLOCKS`."""
    optimum: float | None = None
    """The score of perfect play, for an expected score."""
    rules: str = ""
    """The rules that an extra evaluation changes."""

    @property
    def column(self) -> str:
        """The curve's name in `metrics.csv` and in `ReportResult.curves`."""
        return f"{self.extra}/{self.measure.name}" if self.extra else self.measure.name

    @property
    def possible(self) -> tuple[float, float]:
        low, high = self.measure.possible
        return low, high if self.optimum is None else self.optimum


def curves_of(run: ReportedRun) -> dict[str, Curve]:
    """List a run's curves by their columns. The first is the task's main measure."""
    others = dict(run.curves)
    for name, value in run.finals.items():
        others[name] = Series.ending_in(others.get(name), run.steps[-1], value)
    main = Series(steps=run.steps, values=[*run.curve])
    curves = [*_of_evaluation(run, main, run.measure, run.optimum, others)]
    for name, extra in run.extra.items():
        source = Source.EXTRA_AGENT if extra.is_agent else Source.EXTRA_EVALUATION
        curves += [
            replace(curve, source=source, extra=name, rules=_rules_of_extra(run, name))
            for curve in _of_evaluation(run, extra, extra.measure, extra.optimum, extra.curves)
        ]
    for name, series in run.metrics.items():
        metric = _curve(run, series, Measure(name, name, always_reported=False), name)
        curves.append(replace(metric, source=Source.METRIC))
    by_column: dict[str, Curve] = {}
    for curve in curves:
        by_column.setdefault(curve.column, curve)
    return by_column


def _of_evaluation(
    run: ReportedRun, main: Series, title: str, optimum: float | None, others: Mapping[str, Series]
) -> Iterator[Curve]:
    measure = measure_called(title) if optimum is None else EXPECTED_SCORE
    first = replace(_curve(run, main, measure, title), optimum=optimum)
    yield first
    if optimum is not None:
        regret, values = MEASURES["regret"], (optimum - first.values).round(6)
        yield replace(first, measure=regret, title=regret.title, values=values, optimum=None)
    against = title.removeprefix(measure.title)
    for name, series in others.items():
        if other := MEASURES.get(name):
            yield _curve(run, series, other, other.title + against * other.needs_opponent)


def _curve(run: ReportedRun, series: Series, measure: Measure, title: str) -> Curve:
    def at_its_steps(clock: Sequence[float | None] | None) -> Array:
        by_step = dict(zip(run.steps, clock or (), strict=False))
        return np.array([by_step.get(step, math.nan) for step in series.steps], float)

    clocks = np.array(series.steps), at_its_steps(run.games), at_its_steps(run.seconds)
    values = np.array(series.values, float)
    return Curve(Source.AGENT, "", measure, title, values, dict(zip(CLOCKS, clocks, strict=True)))


def _rules_of_extra(run: ReportedRun, name: str) -> str:
    section = f"evaluation.extra.{name}."
    return ", ".join(
        f"{key.removeprefix(section).removeprefix('rules.')}={value}"
        for key, value in sorted(run.settings.values.items())
        if key.startswith(f"{section}rule") and value is not None
    )
