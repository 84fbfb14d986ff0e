"""Which runs are seeds of one experiment, and which algorithms can be ranked against each other.

Every figure of a report is made from a `Comparison`, so like meets like here or nowhere.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.errors import InputError
from dicegym.common.imports import is_import_path
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.train.experiments.suite import built_in_tasks, suites
from dicegym.train.runs.differences import comparable, differences
from dicegym.train.runs.measures import Measure, ranking_measure
from dicegym.train.runs.roles import OF_A_PUBLISHED_TASK, OF_AN_EXPERIMENT, OF_RANKED_RUNS, Role
from .reported_run import FURTHER_MEASURES, Grouped, ReportedRun

_STEPS_TOLERANCE = 0.05
_OPTIMUM_TOLERANCE = 0.001  # People round it.


class Comparison(NamedTuple):
    runs: Grouped
    scales: dict[str, str]
    """The tasks that the ranking is over, each with what its score is."""
    scores: dict[str, list[Array]]
    """For each algorithm that is ranked, its seeds' scores on each of those tasks."""


def compare(finished: Iterable[ReportedRun]) -> Comparison:
    """Refuse unlike runs under one name, and warn of all that the ranking leaves out."""
    runs: Grouped = {}
    for run in finished:
        runs.setdefault(run.task, {}).setdefault(run.algorithm, []).append(run)
    _warn_of_missing_configs(runs)
    unranked = set()
    for task, by_algorithm in runs.items():
        check_one_suite(task, _all(by_algorithm))
        if len(measures := {run.measure for run in _all(by_algorithm)}) > 1:
            raise InputError(f"runs of {task} measure different things: {sorted(measures)}")
        _check_one_opponent(task, _all(by_algorithm))
        for seeds in by_algorithm.values():
            _check_seeds(seeds)
            _warn_of_partial_series(seeds)
        unranked |= _unlike_the_rest(task, by_algorithm)
        _warn_of_unlike_extras(task, _all(by_algorithm))

    tasks = [task for task in runs if _has_scale(_all(runs[task]))]
    if unscaled := [task for task in runs if task not in tasks]:
        warn(f"Tasks left out of the ranking, as a mean score has no scale: {', '.join(unscaled)}.")
    algorithms = sorted({algorithm for each in runs.values() for algorithm in each})
    for algorithm in algorithms:
        if lacking := [task for task in tasks if algorithm not in runs[task]]:
            warn(f"{algorithm} is not ranked, as it has no run of {', '.join(lacking)}.")
            unranked.add(algorithm)
    ranked = [algorithm for algorithm in algorithms if tasks and algorithm not in unranked]

    scales: dict[str, str] = {}
    scores: dict[str, list[Array]] = {algorithm: [] for algorithm in ranked}
    for task in tasks if ranked else ():
        rivals = {algorithm: runs[task][algorithm] for algorithm in ranked}
        _warn_of_unlike_wrappers(task, _all(rivals))
        scales[task], of_task = _scores(task, rivals)
        for algorithm, values in of_task.items():
            scores[algorithm].append(values)
    return Comparison(runs, scales, scores)


def _all(by_algorithm: dict[str, list[ReportedRun]]) -> list[ReportedRun]:
    return [run for seeds in by_algorithm.values() for run in seeds]


def further_ranking_measure(runs: Collection[ReportedRun]) -> Measure | None:
    """Return the measure that ranks these runs in the place of their main one, if all have it."""
    ranking = (name for name, measure in FURTHER_MEASURES.items() if measure.priority)
    names = [name for name in ranking if all(name in run.finals for run in runs)]
    return ranking_measure(names) if names else None


def _has_scale(runs: list[ReportedRun]) -> bool:
    return bool(further_ranking_measure(runs)) or all(run.score is not None for run in runs)


def _difference(one: ReportedRun, other: ReportedRun, roles: Collection[Role]) -> str | None:
    """Describe the first key with one of these roles in which two runs are known to differ."""
    if one.config and other.config and (found := differences(one.settings, other.settings, roles)):
        return str(found[0])
    optima, ends = (one.optimum or 0, other.optimum or 0), (one.steps[-1], other.steps[-1])
    if Role.TASK in roles and not math.isclose(*optima, rel_tol=_OPTIMUM_TOLERANCE):
        return f"optimum ({one.optimum} and {other.optimum})"
    budget_is_unknown = Role.BUDGET in roles and not (one.budget and other.budget)
    if budget_is_unknown and not math.isclose(*ends, rel_tol=_STEPS_TOLERANCE):
        return f"steps ({ends[0]:.0f} and {ends[1]:.0f})"
    return None


def check_one_suite(task: str, runs: list[ReportedRun]) -> None:
    """Versions of a suite share their tasks' names, but not their budgets or their dice."""
    algorithm_of = {}
    for suite in suites():
        if original := built_in_tasks(suite).get(task):
            settings = comparable(original.config())
            for run in runs:
                if run.budget and not differences(run.settings, settings, OF_A_PUBLISHED_TASK):
                    algorithm_of[suite] = run.algorithm
    if len(algorithm_of) > 1:
        listed = " and of ".join(f"{suite} ({name})" for suite, name in algorithm_of.items())
        raise InputError(f"{task} has runs of {listed}, which are other tasks: report them apart")


def _changed_between(one: ReportedRun, other: ReportedRun) -> list[str]:
    """List the agent files and modules that both runs name, and that changed between them."""
    return [name for name, ours in one.digests.items() if other.digests.get(name, ours) != ours]


def _check_one_opponent(task: str, runs: list[ReportedRun]) -> None:
    """Only files count. An opponent's module may also hold the algorithms, and grow with them."""
    for one, other in itertools.combinations([run for run in runs if run.digests], 2):
        opponent = str(one.settings.get("evaluation.opponent"))
        if opponent in _changed_between(one, other) and not is_import_path(opponent):
            raise InputError(
                f"runs of {task} measure different things: {opponent} was another agent for seed "
                f"{one.seed} of {one.algorithm} than for seed {other.seed} of {other.algorithm}"
            )


def _check_seeds(seeds: list[ReportedRun]) -> None:
    for one, other in itertools.combinations(seeds, 2):
        if difference := _difference(one, other, OF_AN_EXPERIMENT):
            raise InputError(
                f"seeds {one.seed} and {other.seed} of {one.algorithm} on {one.task} differ in "
                f"{difference}, so they are not one experiment: report them apart, or give them "
                "other labels in run.json"
            )
        if changed := _changed_between(one, other):
            raise InputError(
                f"{changed[0]} changed between seeds {one.seed} and {other.seed} of "
                f"{one.algorithm} on {one.task}, so they are not one experiment: report them "
                "apart or, if the change cannot matter, delete `digests` from their run.json"
            )
    if len({run.published for run in seeds}) > 1:
        warn(
            f"Seeds of {seeds[0].algorithm} on {seeds[0].task} are pooled with published ones, "
            "which are known to be alike only in the settings that their suite states."
        )


def _unlike_the_rest(task: str, by_algorithm: dict[str, list[ReportedRun]]) -> set[str]:
    """Find the algorithms whose task differs from the published one, or else from most others'."""
    # Each algorithm is represented by the seed whose config states the most.
    samples = [
        max(seeds, key=lambda run: len(run.config.model_fields_set) if run.config else 0)
        for seeds in by_algorithm.values()
    ]

    def oddness(run: ReportedRun) -> tuple[Any, ...]:
        """The least odd run sets the terms that the others are held to."""
        unlike = (_difference(run, o, OF_RANKED_RUNS) or _unlike_steps(run, o) for o in samples)
        off_budget = abs(run.steps[-1] - (run.budget or run.steps[-1]))
        is_pretrained = bool(run.config and run.config.init_from)
        return not run.config, is_pretrained, sum(map(bool, unlike)), off_budget

    published = (run for run in _all(by_algorithm) if run.published)
    standard = next(published, None) or min(samples, key=oddness)
    roles = OF_A_PUBLISHED_TASK if standard.published else OF_RANKED_RUNS
    measure = further_ranking_measure([standard]) if standard.published else None
    unlike = set()
    for run in samples:
        seeds = by_algorithm[run.algorithm]
        if standard.published and (difference := _difference(run, standard, [Role.TASK])):
            raise InputError(
                f"{task} of {run.algorithm} is not the {task} of {standard.published}: they "
                f"differ in {difference}. Report them apart, or give the task another name"
            )
        difference = _difference(run, standard, roles)
        for seed in seeds:
            difference = difference or _unlike_steps(seed, standard)
        if measure and not all(measure.name in seed.finals for seed in seeds):
            difference = difference or f"whether the {measure.title} was graded"
        if difference:
            unlike.add(run.algorithm)
            warn(
                f"{run.algorithm} is not ranked: on {task}, it and "
                f"{standard.published or standard.algorithm} differ in {difference}."
            )
    return unlike


def _unlike_steps(one: ReportedRun, other: ReportedRun) -> str | None:
    """Compare the steps that they really took. A run ends with its last whole rollout."""
    fewer, more = sorted((one, other), key=lambda run: run.steps[-1])
    if more.steps[-1] <= fewer.steps[-1] * (1 + _STEPS_TOLERANCE) + more.rollout:
        return None
    return f"the steps that they took ({one.steps[-1]:,.0f} and {other.steps[-1]:,.0f})"


def _warn_of_missing_configs(runs: Grouped) -> None:
    unchecked = {
        run.algorithm
        for by_algorithm in runs.values()
        if len(rivals := _all(by_algorithm)) > 1
        for run in rivals
        if not run.config
    }
    if unchecked:
        warn(
            f"Runs of {', '.join(sorted(unchecked))} have no config, so only their steps and "
            "measures are known to match those of the runs beside them."
        )


def _warn_of_partial_series(seeds: list[ReportedRun]) -> None:
    counts = Counter(name for run in seeds for name in {*run.metrics, *run.extra})
    counts.update(f"a curve of {FURTHER_MEASURES[n].title}" for run in seeds for n in run.curves)
    for name, count in sorted(counts.items()):
        if count < len(seeds):
            warn(
                f"Only {count} of the {len(seeds)} seeds of {seeds[0].algorithm} on "
                f"{seeds[0].task} have {name}, so it is shown for those."
            )


def _warn_of_unlike_extras(task: str, runs: list[ReportedRun]) -> None:
    """An extra evaluation's title names its opponent, but not its rules."""
    first_with: dict[str, ReportedRun] = {}
    for run in runs:
        for name in run.config.evaluation.extra if run.config else ():
            first = first_with.setdefault(name, run)
            found = differences(first.settings, run.settings, [Role.LOGGING])
            if rules := [d for d in found if d.key.startswith(f"evaluation.extra.{name}.rule")]:
                warn(
                    f"On {task}, the evaluation {name} of {first.algorithm} and that of "
                    f"{run.algorithm} differ in {rules[0]}."
                )


def _warn_of_unlike_wrappers(task: str, rivals: list[ReportedRun]) -> None:
    """Wrappers that change what a learner sees are part of its algorithm, so they are ranked."""
    wrappers = {run.algorithm: run.settings.get("wrappers", []) for run in rivals}
    if any(one != other for one, other in itertools.pairwise(wrappers.values())):
        warn(
            f"On {task}, the algorithms were evaluated behind different wrappers, which may "
            f"change the game. These have some: {', '.join(filter(wrappers.get, wrappers))}."
        )


def _scores(task: str, rivals: dict[str, list[ReportedRun]]) -> tuple[str, dict[str, Array]]:
    """Score all runs of a task by one measure, on a scale from 0 to 1, and say which it is."""
    runs = _all(rivals)
    if measure := further_ranking_measure(runs):
        scale = f"1 less the {measure.title}" if measure.lower_is_better else measure.title
        finals = {name: np.array([r.finals[measure.name] for r in rivals[name]]) for name in rivals}
        return scale, {name: 1 - x if measure.lower_is_better else x for name, x in finals.items()}
    scale = runs[0].measure if runs[0].optimum is None else "share of the optimum"
    for measure in filter(None, {further_ranking_measure([run]) for run in runs}):
        lacking = ", ".join(sorted({r.algorithm for r in runs if measure.name not in r.finals}))
        warn(f"{task} is ranked by the {scale}, as {lacking} has no {measure.title}.")
    return scale, {name: np.array([run.score for run in seeds]) for name, seeds in rivals.items()}
