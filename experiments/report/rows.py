"""A report's results for programs, as lists of flat dicts that `pandas.DataFrame` takes."""

import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np

from dicegym.experiments.flat_rows import with_equal_keys
from dicegym.experiments.report.reading.reported_run import ReportedRun
from . import aggregates
from .aggregates import Estimate
from .comparison import ReportComparison, TaskComparison
from .finals import finals, value_text
from .result import Row


def task_rows(comparison: ReportComparison) -> list[Row]:
    """Make a row for each task and algorithm."""
    rows = []
    for task, algorithm in _experiments(comparison):
        experiment, (main, *others) = task.experiments[algorithm], finals(task, algorithm).values()
        row: Row = {"task": task.name, "algorithm": algorithm, "seeds": len(experiment.runs)}
        row |= {"planned_seeds": experiment.planned, "steps": last_step(experiment.runs)}
        row |= {"measure": main.title, **_columns("mean", main.estimate)}
        row |= {"score": float(np.mean(_scores(comparison, task, algorithm)))}
        row |= {"ranked_by": task.measure.name}
        for final in others:
            row |= _columns(final.column, final.estimate, prefix=f"{final.column}_")
        rows.append(row | _swept(experiment.runs[0]))
    return with_equal_keys(rows, math.nan)


def seed_rows(comparison: ReportComparison) -> list[Row]:
    """Make a row for each run."""
    rows = []
    for task, algorithm in _experiments(comparison):
        main, *others = finals(task, algorithm).values()
        runs, scores = task.experiments[algorithm].runs, _scores(comparison, task, algorithm)
        for run, score in zip(runs, scores, strict=True):
            seconds = run.seconds[-1] if run.seconds else None
            row: Row = run.name._asdict() | {"steps": last_step([run])}
            row |= {"seconds": math.nan if seconds is None else seconds, "measure": main.title}
            row |= {"value": main.values[run.seed], "score": score}
            row |= {final.column: final.values.get(run.seed, math.nan) for final in others}
            row |= {f"metrics/{name}": each.last for name, each in run.metrics.items()}
            rows.append(row | _swept(run))
    return with_equal_keys(rows, math.nan)


def curve_rows(comparison: ReportComparison) -> list[Row]:
    """Make a row for each value that a run measured or logged."""
    rows = []
    for task, algorithm in _experiments(comparison):
        for run, curves in zip(
            task.experiments[algorithm].runs, task.curves[algorithm], strict=True
        ):
            for column, curve in curves.items():
                names = run.name._asdict() | {"measure": column}
                points = np.array([*curve.clocks.values(), curve.values]).T.tolist()
                rows += [
                    names | {"steps": round(steps), "games": games, "seconds": time, "value": value}
                    for steps, games, time, value in points
                ]
    return rows


def differences_on(task: TaskComparison, group: list[str]) -> dict[tuple[str, str], Estimate]:
    """Estimate the difference in the task's measure for each pair, with the better one first."""
    values = {}
    for algorithm in group:
        final = finals(task, algorithm).get(task.measure.name)
        if final and len(final.values) == task.experiments[algorithm].planned:
            values[algorithm] = np.array(list(final.values.values()))
    best_first = sorted(values, key=lambda name: -task.measure.merit(values[name].mean()))
    return {
        (one, other): aggregates.difference(values[one], values[other])
        for one, other in itertools.combinations(best_first, 2)
    }


def difference_rows(comparison: ReportComparison) -> list[Row]:
    """Make a row for each pair of algorithms that are comparable on a task."""
    return [
        {"task": task.name, "algorithm": one, "against": other, **_columns("difference", estimate)}
        for task in comparison.tasks.values()
        for group in task.groups
        for (one, other), estimate in differences_on(task, group).items()
    ]


def overall_rows(means: Mapping[str, Estimate]) -> list[Row]:
    return [
        {"algorithm": name, **_columns("interquartile_mean", mean)} for name, mean in means.items()
    ]


def improvement_rows(comparison: ReportComparison, best_first: list[str]) -> list[Row]:
    rows = []
    for one, other in itertools.combinations(best_first, 2):
        scores = comparison.scores[one], comparison.scores[other]
        estimate = aggregates.probability_of_improvement(*scores)
        rows.append({"algorithm": one, "against": other, **_columns("probability", estimate)})
    return rows


def last_step(runs: list[ReportedRun]) -> int:
    return round(max(run.steps[-1] for run in runs))


def _experiments(comparison: ReportComparison) -> Iterator[tuple[TaskComparison, str]]:
    return ((task, name) for task in comparison.tasks.values() for name in task.experiments)


def _columns(name: str, estimate: Estimate, prefix: str = "") -> Row:
    return {name: estimate.value, f"{prefix}low": estimate.low, f"{prefix}high": estimate.high}


def _scores(comparison: ReportComparison, task: TaskComparison, algorithm: str) -> list[float]:
    """Return each seed's normalized score, or NaN if the overall ranking leaves the seeds out."""
    if task.name in comparison.scales and algorithm in comparison.scores:
        return [float(score) for score in task.scores(algorithm)]
    return [math.nan] * len(task.experiments[algorithm].runs)


def _swept(run: ReportedRun) -> Row:
    if run.sweep is None:
        return {}
    return {"sweep": run.sweep.algorithm} | {
        f"sweep/{key}": value if isinstance(value, int | float) else value_text(value)
        for key, value in run.sweep.values.items()
    }
