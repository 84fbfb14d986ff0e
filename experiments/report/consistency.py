"""Checks that the measured results of runs fit together. `pool` has compared their configs."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping

from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.experiments.report.reading.reported_run import FURTHER_MEASURES, ReportedRun, Seeds

_STEPS_TOLERANCE = 0.05
_OPTIMUM_TOLERANCE = 0.001  # People who write a run.json by hand round the optimum.


def is_same_optimum(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_OPTIMUM_TOLERANCE)


def differ_in_steps(one: ReportedRun, other: ReportedRun) -> bool:
    """Tell whether the numbers of steps that two runs really took differ by over the tolerance."""
    fewer, more = sorted(map(_length, (one, other)))
    return more > fewer * (1 + _STEPS_TOLERANCE)


def _length(run: ReportedRun) -> float:
    """Return the run's budget if the run ended close to it, and otherwise the steps that it took.

    Close means within the tolerance, or up to one more rollout beyond the budget.
    """
    steps, budget = run.steps[-1], run.budget or 0
    slack = budget * _STEPS_TOLERANCE
    return budget if budget and budget - slack <= steps <= budget + slack + run.rollout else steps


def check_consistent(by_task: Mapping[str, Mapping[str, Seeds]]) -> None:
    """Refuse results that do not fit their labels, and warn of what cannot be checked."""
    without_config = set()
    for task, experiments in by_task.items():
        runs = [run for each in experiments.values() for run in each.runs]
        _check_one_measure(task, runs)
        for experiment in experiments.values():
            _check_one_length(experiment)
            _warn_of_partial_series(experiment)
        without_config |= {run.algorithm for run in runs if len(runs) > 1 and not run.config}
    if without_config:
        warn(
            f"Runs of {', '.join(sorted(without_config))} have no config, so only their steps and "
            "measures are known to match those of the runs beside them."
        )


def _check_one_measure(task: str, runs: list[ReportedRun]) -> None:
    if len(measures := {run.measure for run in runs}) > 1:
        raise InputError(f"runs of {task} measure different things: {sorted(measures)}")
    low, high = (pick(runs, key=lambda run: run.optimum or 0) for pick in (min, max))
    if not is_same_optimum(low.optimum or 0, high.optimum or 0):
        raise InputError(
            f"one label is one task, but on {task} the runs of {low.algorithm} and of "
            f"{high.algorithm} differ in optimum ({low.optimum} and {high.optimum}): leave out "
            "the runs with one of the two optima, or change labels.task in their run.json"
        )


def _check_one_length(experiment: Seeds) -> None:
    """Refuse seeds that took different numbers of steps, if their configs state no budget."""
    for one, other in itertools.combinations(experiment.runs, 2):
        if not (one.budget and other.budget) and differ_in_steps(one, other):
            raise InputError(
                f"seeds {one.seed} and {other.seed} of {one.algorithm} on {one.task} differ in "
                f"steps ({one.steps[-1]:.0f} and {other.steps[-1]:.0f}), so they are not one "
                "experiment: leave out the runs of one length, or give them other labels in their "
                "run.json"
            )


def _warn_of_partial_series(experiment: Seeds) -> None:
    runs = experiment.runs
    counts = Counter(name for run in runs for name in {*run.metrics, *run.extra})
    counts.update(
        f"a curve of {measure.title}"
        for run in runs
        for name, measure in FURTHER_MEASURES.items()
        if name in run.curves
    )
    for name, count in sorted(counts.items()):
        if count < len(runs):
            warn(
                f"Only {count} of the {len(runs)} seeds of {experiment.algorithm} on "
                f"{experiment.task} have {name}, so it is shown for those seeds."
            )
