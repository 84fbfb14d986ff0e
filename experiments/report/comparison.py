"""Which algorithms can be ranked against each other, and by which measure.

Every table and figure of a report is made from a `ReportComparison`, so this is the only place
that decides whether runs are comparable.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.common.notices import warn
from dicegym.experiments.report.reading.reported_run import FURTHER_MEASURES, ReportedRun, Seeds
from dicegym.train.config.roles import OF_A_PUBLISHED_TASK, OF_RANKED_RUNS
from dicegym.train.results.labels import original_task
from dicegym.train.results.measures import Measure, ranking_measure
from .consistency import check_consistent, differ_in_steps
from .series import Curve, curves_of


@dataclass(frozen=True)
class TaskComparison:
    """The algorithms that have finished runs of one task."""

    name: str
    experiments: dict[str, Seeds]
    """Each algorithm's runs on this task, by the algorithm's name."""
    measure: Measure
    """The measure that ranks the algorithms on this task."""
    groups: list[list[str]]
    """The algorithms whose seeds have all finished, in groups of mutually comparable ones."""
    not_ranked: dict[str, str]
    """Each algorithm outside the group that is ranked, with the reason."""

    @property
    def ranked(self) -> list[str]:
        return [name for name in self.experiments if name not in self.not_ranked]

    @property
    def runs(self) -> list[ReportedRun]:
        return _runs_of(self.experiments.values())

    def comparable_with(self, algorithms: Collection[str]) -> set[str]:
        """Return these algorithms, and all that are comparable with one of them."""
        groups = (group for group in self.groups if any(name in algorithms for name in group))
        return set(algorithms).union(*groups)

    @cached_property
    def curves(self) -> dict[str, list[dict[str, Curve]]]:
        """For each algorithm and each of its seeds, the curves by their columns."""
        return {name: [*map(curves_of, each.runs)] for name, each in self.experiments.items()}

    def all_curves(self) -> Iterator[Curve]:
        return (c for seeds in self.curves.values() for curves in seeds for c in curves.values())

    @property
    def title(self) -> str:
        """The title of the ranking measure, with the opponent's name if the measure has one."""
        return next(curve.title for curve in self.all_curves() if curve.column == self.measure.name)

    def remark(self, algorithm: str, seeds: int) -> str:
        """Return the legend's remark on a result that is based on `seeds` seeds.

        An example is "2 of 5 seeds, not ranked". The remark is empty if the algorithm is ranked and
        no seed is missing.
        """
        experiment = self.experiments[algorithm]
        remarks = [f"{experiment.seeds_text(seeds)} seeds"] if seeds < experiment.planned else []
        return ", ".join(remarks + ["not ranked"] * (algorithm in self.not_ranked))

    @property
    def scale(self) -> str | None:
        """Describe the normalized score, from 0 to 1, that this task adds to the overall ranking.

        The result is `None` for a task that is measured in mean game points, which cannot be
        normalized.
        """
        first = self.runs[0]
        if self.measure.name in FURTHER_MEASURES:
            return "1 minus the " * self.measure.lower_is_better + self.measure.title
        if first.score is None:
            return None
        return first.measure if first.optimum is None else "share of the optimum"

    def scores(self, algorithm: str) -> Array:
        """Return the normalized score of each of an algorithm's seeds."""
        runs = self.experiments[algorithm].runs
        if self.measure.name not in FURTHER_MEASURES:
            return np.array([run.score for run in runs])
        values = np.array([run.finals[self.measure.name] for run in runs])
        return 1 - values if self.measure.lower_is_better else values


@dataclass(frozen=True)
class ReportComparison:
    """All the algorithms and tasks of a report, with its overall ranking."""

    experiments: list[Seeds]
    """All experiments in display order, including those in which no seed has finished."""
    tasks: dict[str, TaskComparison]
    """The tasks that have a finished run."""
    algorithms: list[str]
    """The algorithms in the order to show."""
    scales: dict[str, str]
    """The tasks of the overall ranking, sorted by name, each with a description of its score."""
    scores: dict[str, list[Array]]
    """For each algorithm in the overall ranking, its seeds' scores on each of those tasks."""

    @property
    def runs(self) -> list[ReportedRun]:
        return _runs_of(self.experiments)

    def extra_agents(self, algorithm: str) -> list[str]:
        """List the names of an algorithm's extra agents, on any task."""
        runs = _runs_of([each for each in self.experiments if each.algorithm == algorithm])
        return list(dict.fromkeys(n for run in runs for n, e in run.extra.items() if e.is_agent))


def compare(experiments: list[Seeds], algorithms: list[str]) -> ReportComparison:
    """Decide what is ranked, and warn of everything that the ranking leaves out."""
    by_task: dict[str, dict[str, Seeds]] = {}
    for each in experiments:
        if each.runs:
            by_task.setdefault(each.task, {})[each.algorithm] = each
        else:
            warn(f"{each.algorithm} is not ranked: on {each.task}, {_lacks_seeds(each)}.")
    check_consistent(by_task)
    tasks = {name: _compare_on(name, of_task) for name, of_task in by_task.items()}

    # Names are sorted, so that the bootstrap's draws do not depend on the order that is shown.
    scales = {name: scale for name in sorted(tasks) if (scale := tasks[name].scale)}
    if unscaled := [name for name in tasks if name not in scales]:
        warn(f"Tasks left out of the ranking, as a mean score has no scale: {', '.join(unscaled)}.")
    # Otherwise one wrapped algorithm would unrank all the others, which have no run of its task.
    if changed := [name for name in scales if original_task(name) in tasks]:
        warn(f"Tasks left out of the ranking, as wrappers change their game: {', '.join(changed)}.")
        scales = {name: scale for name, scale in scales.items() if name not in changed}
    planned = {(each.task, each.algorithm) for each in experiments}
    scores = {}
    if scales:
        for algorithm in sorted(algorithms):
            if lacking := [name for name in scales if (name, algorithm) not in planned]:
                names = ", ".join(lacking)
                warn(f"{algorithm} is not ranked overall, as it has no run of {names}.")
            elif all(algorithm in tasks[name].ranked for name in scales):
                scores[algorithm] = [tasks[name].scores(algorithm) for name in scales]
    return ReportComparison(experiments, tasks, algorithms, scales if scores else {}, scores)


def _runs_of(experiments: Collection[Seeds]) -> list[ReportedRun]:
    return [run for each in experiments for run in each.runs]


def _lacks_seeds(experiment: Seeds) -> str:
    return f"only {experiment.seeds_text()} seeds finished"


def _compare_on(task: str, experiments: dict[str, Seeds]) -> TaskComparison:
    # An algorithm with missing seeds is not ranked. Seeds that fail are not a random sample, so the
    # mean of the remaining seeds would be too good.
    not_ranked = {name: _lacks_seeds(e) for name, e in experiments.items() if e.missing_seeds}
    groups = _comparable_groups([each for each in experiments.values() if not each.missing_seeds])
    ranked = _group_to_rank(groups)
    for group in groups:
        rivals = ranked or [each for other in groups if other is not group for each in other]
        for experiment in () if group is ranked else group:
            reasons = (_why_not_comparable(experiment, rival) for rival in rivals)
            not_ranked[experiment.algorithm] = next(
                filter(None, reasons), "it is comparable with only some of the other algorithms"
            )
    for algorithm, reason in not_ranked.items():
        warn(f"{algorithm} is not ranked: on {task}, {reason}.")

    runs = _runs_of(ranked or experiments.values())
    measure = _measure_that_ranks(runs)
    for better in {_measure_that_ranks([run]) for run in runs} - {measure}:
        lacking = ", ".join(sorted({r.algorithm for r in runs if better.name not in r.finals}))
        warn(f"{task} is ranked by the {measure.title}, as {lacking} has no {better.title}.")
    names = [[each.algorithm for each in group] for group in groups]
    return TaskComparison(task, experiments, measure, names, not_ranked)


def _measure_that_ranks(runs: Sequence[ReportedRun]) -> Measure:
    """Pick the measure with the highest priority among those that all the runs have."""
    shared = [name for name in FURTHER_MEASURES if all(name in run.finals for run in runs)]
    return ranking_measure([runs[0].main_measure.name, *shared])


def _comparable_groups(experiments: list[Seeds]) -> list[list[Seeds]]:
    """Split experiments into groups, in each of which every pair is comparable."""
    groups: list[list[Seeds]] = []
    # Published experiments come first, so that the user's runs cannot split them up.
    for experiment in sorted(experiments, key=lambda each: not _published_suite(each)):
        for group in groups:
            if not any(_why_not_comparable(experiment, member) for member in group):
                group.append(experiment)
                break
        else:
            groups.append([experiment])
    return groups


def _group_to_rank(groups: list[list[Seeds]]) -> list[Seeds]:
    """Pick the group of comparable experiments that is ranked.

    A group with published results is preferred, then a group without fine-tuned runs and without
    runs that chose their own training opponents, and then the largest group. If two groups tie,
    neither is picked, and the result is empty.
    """

    def claim(group: list[Seeds]) -> tuple[bool, bool, int]:
        is_usual = not any(run.is_fine_tuned or run.own_opponents for run in _runs_of(group))
        return any(map(_published_suite, group)), is_usual, len(group)

    best = [group for group in groups if claim(group) == max(map(claim, groups))]
    return best[0] if len(best) == 1 else []


def _published_suite(experiment: Seeds) -> str | None:
    return experiment.runs[0].published


def _why_not_comparable(one: Seeds, other: Seeds) -> str | None:
    suite = _published_suite(other)
    roles = OF_A_PUBLISHED_TASK if suite or _published_suite(one) else OF_RANKED_RUNS
    differ = f"it and {suite or other.algorithm} differ in"
    for settings, rival_settings in itertools.product(one.settings, other.settings):
        if difference := settings.difference(rival_settings, roles):
            return f"{differ} {difference}"
    chose = [each.algorithm for each in (one, other) if any(r.own_opponents for r in each.runs)]
    if len(chose) == 1:
        return f"{differ} their opponents in training, since {chose[0]} chose its own"
    for run, rival in itertools.product(one.runs, other.runs):
        if differ_in_steps(run, rival):
            ends = f"{run.steps[-1]:,.0f} and {rival.steps[-1]:,.0f}"
            return f"{differ} the steps that they took ({ends})"
    # If `one` lacks the measure that ranks a published task, it is not comparable. Otherwise the
    # task would be ranked by another measure, which would change the published scores.
    measure = _measure_that_ranks(other.runs)
    if suite and measure.priority > _measure_that_ranks(one.runs).priority:
        return f"{differ} whether the {measure.title} was graded"
    return None
