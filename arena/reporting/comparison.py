"""Which runs are seeds of one experiment, and which algorithms can be ranked against each other.

Every figure of a report is made from a `Comparison`, so like meets like here or nowhere.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dicegym.common.errors import InputError
from dicegym.common.imports import IMPORT_PATH
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.core.variations import variations_label
from .configs import built_in_tasks
from .run import Run

Grouped = dict[str, dict[str, list[Run]]]
"""The seeds of each task and algorithm."""

_GAME = ("game", "rules", "rule_variations", "evaluation.rule_variations", "optimum")
# One's own algorithms may differ in what they train on. A published task fixes that too.
_TASK = (*_GAME, "steps", "init_from")
_PUBLISHED_TASK = (
    *_TASK,
    *("rules.reward", "rules.features", "shaping", "opponents"),
    *("evaluation.games", "evaluation.dice"),
)
_VERSION = ("game", "steps", "evaluation.games", "evaluation.dice")
_STEPS_TOLERANCE = 0.05
_OPTIMUM_TOLERANCE = 0.001  # People round it.


class Comparison(NamedTuple):
    runs: Grouped
    scales: dict[str, str]
    """The tasks that the ranking is over, each with what its score is."""
    scores: dict[str, list[Array]]
    """For each algorithm that is ranked, its seeds' scores on each of those tasks."""


def compare(finished: Iterable[Run]) -> Comparison:
    """Refuses unlike runs under one name, and warns of all that the ranking leaves out."""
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


def _all(by_algorithm: dict[str, list[Run]]) -> list[Run]:
    return [run for seeds in by_algorithm.values() for run in seeds]


def _has_scale(runs: list[Run]) -> bool:
    graded = all(run.exploitability is not None for run in runs)
    return graded or all(run.score is not None for run in runs)


def _difference(one: Run, other: Run, keys: Iterable[str]) -> str | None:
    """The first of the keys that both runs are known to differ in, with both values."""
    for key in keys:
        if key in one.settings and key in other.settings:
            if one.settings[key] != other.settings[key]:
                return _described(key, one.settings[key], other.settings[key])
        elif key == "steps":
            if not math.isclose(one.steps[-1], other.steps[-1], rel_tol=_STEPS_TOLERANCE):
                return f"steps ({one.steps[-1]:.0f} and {other.steps[-1]:.0f})"
        elif key == "optimum" and not math.isclose(
            one.optimum or 0, other.optimum or 0, rel_tol=_OPTIMUM_TOLERANCE
        ):
            return _described(key, one.optimum, other.optimum)
    return None


def _described(key: str, one: Any, other: Any) -> str:
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one | other:
            if (values := (one.get(name, "none"), other.get(name, "none")))[0] != values[1]:
                return _described(f"{key}.{name}", *values)
    return f"{key} ({one} and {other})"


def check_one_suite(task: str, runs: list[Run]) -> None:
    """Versions of a suite share their tasks' names, but not their budgets or their dice."""
    algorithm_of = {
        suite: run.algorithm
        for suite, stated in built_in_tasks(task).items()
        for run in runs
        if all(run.settings.get(key) == stated.get(key) for key in _VERSION)
    }
    if len(algorithm_of) > 1:
        listed = " and of ".join(f"{suite} ({name})" for suite, name in algorithm_of.items())
        raise InputError(f"{task} has runs of {listed}, which are other tasks: report them apart")


def _changed_between(one: Run, other: Run) -> list[str]:
    """The agent files and modules that both runs name, and that were not the same for both."""
    theirs = other.digests or {}
    return [name for name, ours in (one.digests or {}).items() if theirs.get(name, ours) != ours]


def _check_one_opponent(task: str, runs: list[Run]) -> None:
    """Only files count. An opponent's module may also hold the algorithms, and grow with them."""
    for one, other in itertools.combinations([run for run in runs if run.digests], 2):
        opponent = str(one.settings.get("evaluation.opponent"))
        if opponent in _changed_between(one, other) and not IMPORT_PATH.fullmatch(opponent):
            raise InputError(
                f"runs of {task} measure different things: {opponent} was another agent for seed "
                f"{one.seed} of {one.algorithm} than for seed {other.seed} of {other.algorithm}"
            )


def _check_seeds(seeds: list[Run]) -> None:
    keys = dict.fromkeys([*_TASK, *(key for run in seeds for key in run.settings)])
    for one, other in itertools.combinations(seeds, 2):
        if difference := _difference(one, other, keys):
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


def _unlike_the_rest(task: str, by_algorithm: dict[str, list[Run]]) -> set[str]:
    """The algorithms that had another task than the published runs, or else than most others."""
    # Of an algorithm's seeds, the one that most is known of.
    samples = [max(seeds, key=lambda run: len(run.settings)) for seeds in by_algorithm.values()]

    def oddness(run: Run) -> tuple[Any, ...]:
        differences = (_difference(run, o, _TASK) or _unlike_steps(run, o) for o in samples)
        off_budget = abs(run.steps[-1] - run.settings.get("steps", run.steps[-1]))
        is_pretrained = bool(run.settings.get("init_from"))
        return not run.config, is_pretrained, sum(map(bool, differences)), off_budget

    published = (run for run in _all(by_algorithm) if run.published)
    standard = next(published, None) or min(samples, key=oddness)
    unlike = set()
    for run in samples:
        if standard.published and (difference := _difference(run, standard, _GAME)):
            raise InputError(
                f"{task} of {run.algorithm} is not the {task} of {standard.published}: they "
                f"differ in {difference}. Report them apart, or give the task another name"
            )
        difference = _difference(run, standard, _PUBLISHED_TASK if standard.published else _TASK)
        for seed in by_algorithm[run.algorithm]:
            difference = difference or _unlike_steps(seed, standard)
        graded = all(seed.exploitability is not None for seed in by_algorithm[run.algorithm])
        if standard.published and standard.exploitability is not None and not graded:
            difference = difference or "whether the exploitability was graded"
        if difference:
            unlike.add(run.algorithm)
            warn(
                f"{run.algorithm} is not ranked: on {task}, it and "
                f"{standard.published or standard.algorithm} differ in {difference}."
            )
    return unlike


def _unlike_steps(one: Run, other: Run) -> str | None:
    """Their real steps, whatever their budgets. A run ends with its last whole rollout."""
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


def _warn_of_partial_series(seeds: list[Run]) -> None:
    counts = Counter(name for run in seeds for name in {*(run.metrics or ()), *(run.extra or ())})
    if graded := sum(bool(run.exploitability_curve) for run in seeds):
        counts["a curve of exploitability"] = graded
    for name, count in sorted(counts.items()):
        if count < len(seeds):
            warn(
                f"Only {count} of the {len(seeds)} seeds of {seeds[0].algorithm} on "
                f"{seeds[0].task} have {name}, so it is shown for those."
            )


def _warn_of_unlike_extras(task: str, runs: list[Run]) -> None:
    """An extra evaluation's measure names its opponent, but not its rules."""
    first: dict[str, tuple[str, Any]] = {}
    for run in runs:
        stated = run.settings.get("evaluation.extra")
        for name, extra in stated.items() if isinstance(stated, dict) else ():
            given = extra if isinstance(extra, dict) else {}
            rules = {"rules": given.get("rules") or {}, "rule_variations": None}
            if isinstance(variations := given.get("rule_variations"), str | list):
                games = given.get("games") or run.settings.get("evaluation.games")
                rules["rule_variations"] = variations_label(variations, games)
            algorithm, its_rules = first.setdefault(name, (run.algorithm, rules))
            if key := next((key for key in rules if rules[key] != its_rules[key]), None):
                warn(
                    f"On {task}, the evaluation {name} of {algorithm} and that of {run.algorithm} "
                    f"differ in {_described(key, its_rules[key], rules[key])}."
                )


def _warn_of_unlike_wrappers(task: str, rivals: list[Run]) -> None:
    """Wrappers that change what a learner sees are part of its algorithm, so they are ranked."""
    wrappers = {run.algorithm: run.settings.get("wrappers", []) for run in rivals}
    if any(one != other for one, other in itertools.pairwise(wrappers.values())):
        warn(
            f"On {task}, the algorithms were evaluated behind different wrappers, which may "
            f"change the game. These have some: {', '.join(filter(wrappers.get, wrappers))}."
        )


def _scores(task: str, rivals: dict[str, list[Run]]) -> tuple[str, dict[str, Array]]:
    """One measure for all runs of a task: the exploitability only if none lacks it."""
    runs = _all(rivals)
    lacking = sorted({run.algorithm for run in runs if run.exploitability is None})
    if not lacking:
        return "1 less the exploitability", {
            name: 1 - np.array([run.exploitability for run in seeds])
            for name, seeds in rivals.items()
        }
    scale = runs[0].measure if runs[0].optimum is None else "share of the optimum"
    if any(run.exploitability is not None for run in runs):
        warn(f"{task} is ranked by the {scale}, as {', '.join(lacking)} has no exploitability.")
    return scale, {name: np.array([run.score for run in seeds]) for name, seeds in rivals.items()}
