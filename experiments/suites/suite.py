"""Expanding a suite's algorithms, tasks and seeds into one config for each run."""

import itertools
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import as_paths
from dicegym.common.notices import warn
from dicegym.common.schema import keyed, validate
from dicegym.common.yaml import read_yaml
from dicegym.train.config.config import ALGORITHM_SUMMARIES, Config
from dicegym.train.config.differences import differences, settings_of
from dicegym.train.config.loading import find
from dicegym.train.config.roles import OF_A_PUBLISHED_TASK
from dicegym.train.config.settings import merged
from dicegym.train.config.upgrade import suite_defaults, task_defaults, with_format
from .layers import Layer, refuse_lost_settings
from .published_settings import inherited_settings, without_reference
from .suite_file import BuiltInTask, Suite, picked_tasks
from .suite_file import suites as suites
from .sweep import MAX_RUNS, Arm

SuiteSource = str | os.PathLike[str] | Mapping[str, object]
"""A built-in suite's name, a YAML file, or a mapping with the same keys."""
_Config = TypeVar("_Config", bound=Config)


class PlannedExperiment(NamedTuple):
    """One algorithm on one task, as a suite asks for it. Its runs differ only in their seeds."""

    config: Config
    """The config of seed 0."""
    inherited: set[str]
    """The config's top-level keys that come from a published algorithm, and not from the user."""


class SuitePlan(NamedTuple):
    """What a suite asks for."""

    experiments: dict[Path, PlannedExperiment]
    """Each experiment by its folder, which is `OUT/task/algorithm`."""
    seeds: int

    def runs(self) -> dict[Path, Config]:
        return with_seeds({k: each.config for k, each in self.experiments.items()}, self.seeds)


def with_seeds(experiments: Mapping[Path, _Config], seeds: int) -> dict[Path, _Config]:
    """List each run's config by its folder, with seed 0 of all experiments before any seed 1."""
    return {
        folder / f"seed-{seed}": config.model_copy(update={"seed": seed}, deep=True)
        for seed in range(seeds)
        for folder, config in experiments.items()
    }


def load_suite(source: SuiteSource) -> dict[Path, Config]:
    """List the config of each run of a suite, by the run's folder within the benchmark's."""
    return plan_suite(source).runs()


def plan_suite(source: SuiteSource, out: Path | None = None) -> SuitePlan:
    """Read a suite whose results go into `out`, and build the config of each experiment.

    A suite is refused if one of its settings has no effect, or is probably overridden by mistake.
    """
    place: object = source
    if isinstance(source, str | os.PathLike):
        data = read_yaml(find(source, suites()), source)
    elif isinstance(source, Mapping):
        place, data = "the suite", source
    else:
        raise invalid_value("suite", source, "a name, a file or a mapping")
    with located(place):
        # Called only to raise an error that names the key of any function or class that has no
        # import path.
        as_paths(data)
        suite = validate(Suite, data)
        published = {task.name: task for task in picked_tasks(keyed(data)["tasks"])}
        arms = suite.arms()
        seeds = checks.integer("seeds", suite.seeds, 1, MAX_RUNS // len(suite.tasks) // len(arms))
        defaults = _format_defaults(suite, arms, out)
        stacks, experiments = [], {}
        for task, arm in itertools.product(suite.tasks, arms):
            with located(f"{arm.name} on {task}"):
                stacks.append(suite.layers(task, arm))
                base = defaults[arm.algorithm]
                experiment = _experiment(base, published.get(task), stacks[-1], task, arm)
            experiments[Path(out or "", task, arm.name)] = experiment
        refuse_lost_settings(stacks, suite.per_game_layers(), bool(published))
        _warn_of_changed_tasks(experiments, published)
    return SuitePlan(experiments, seeds)


def _format_defaults(
    suite: Suite, arms: Sequence[Arm], out: Path | None
) -> dict[str, dict[str, object]]:
    """For each algorithm, return the base keys that select the defaults of a config format.

    Defaults differ between versions of the config format. If the suite states no `format`, an
    algorithm that has results in `out` keeps the format of those results. A new algorithm gets
    today's defaults for its own settings, but the task defaults of the oldest stored results, so
    that all algorithms play the same tasks.
    """
    if out is None or "format" in suite.model_fields_set:
        return {name: suite_defaults(suite.format) for name in suite.algorithms}
    formats = defaultdict(list)
    for task, arm in itertools.product(suite.tasks, arms):
        formats[arm.algorithm].append(with_format({}, out / task / arm.name)["format"])
    oldest = min(map(min, formats.values()))
    shared = suite_defaults(oldest) | task_defaults(oldest)
    return {name: shared | {"format": min(numbers)} for name, numbers in formats.items()}


def _experiment(
    defaults: Mapping[str, object],
    published: BuiltInTask | None,
    layers: Sequence[Layer],
    task: str,
    arm: Arm,
) -> PlannedExperiment:
    """Merge an experiment's config. The user's own settings override the inherited settings."""
    parts = [layer.part for layer in layers]
    own = keyed(merged({}, *parts))
    tuned = inherited_settings(own, task)
    of_the_task = published.split()[1] if published else {}
    data = without_reference(keyed(merged(defaults, of_the_task, tuned, *parts)), tuned)
    if "algorithm" not in data:
        raise InputError(
            f"{arm.algorithm} is not a built-in algorithm, so it needs the key `algorithm`: "
            f"one of {', '.join(ALGORITHM_SUMMARIES)}, or an import path"
        )
    config = validate(Config, data | {"seed": 0, "labels": {"task": task, **arm.labels()}})
    return PlannedExperiment(config, tuned.keys() - own.keys())


def _warn_of_changed_tasks(
    experiments: Mapping[Path, PlannedExperiment], published: Mapping[str, BuiltInTask]
) -> None:
    """Warn if an algorithm's settings change a task of a built-in suite.

    A run with different `steps` gives no warning, whatever else differs. Such short trial runs are
    common, and are never ranked beside the published runs.
    """
    tasks = defaultdict(list)
    for folder, (config, _) in experiments.items():
        if task := published.get(folder.parent.name):
            found = differences(
                settings_of(task.config()), settings_of(config), OF_A_PUBLISHED_TASK
            )
            if (keys := [each.key for each in found]) and "steps" not in keys:
                tasks[folder.name, ", ".join(keys), task.suite].append(task.name)
    algorithms = defaultdict(list)  # Algorithms with the same change share one warning.
    for (algorithm, change, suite), names in tasks.items():
        algorithms[change, suite, ", ".join(names)].append(algorithm)
    for (change, suite, where), names in algorithms.items():
        verb = "runs" if len(names) == 1 else "run"
        warn(
            f"{', '.join(names)} {verb} with another {change} than {suite} has on {where}: "
            f"those runs are not comparable with the runs of {suite}"
        )
