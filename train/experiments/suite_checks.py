"""The ways in which a suite's runs can differ from what their names seem to say."""

import re
from collections import defaultdict
from collections.abc import Mapping

from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.train.runs.config import ALGORITHM_SUMMARIES, Config
from dicegym.train.runs.differences import comparable, differences
from dicegym.train.runs.roles import OF_A_PUBLISHED_TASK
from dicegym.train.runs.settings import flattened

Experiments = Mapping[tuple[str, str], Config]
"""The config of each experiment's first seed, by the names of its task and its algorithm."""


def check_name(name: str, algorithm: str) -> None:
    """Results go by `name`, so it must not promise another algorithm than the one that trains."""
    label, algorithm = name.lower(), algorithm.lower()
    if algorithm not in ALGORITHM_SUMMARIES:
        return
    families = {known.removeprefix("maskable-") for known in ALGORITHM_SUMMARIES}
    promised = families & {*re.split(r"[^a-z0-9]+", label)}
    is_of_another_family = promised and not any(family in algorithm for family in promised)
    if is_of_another_family or (label in ALGORITHM_SUMMARIES and label != algorithm):
        raise InputError(f"it would train {algorithm} under the name {name}: change either")


def refuse_equal_algorithms(configs: Experiments) -> None:
    """Two such algorithms would give the same numbers on every task, which looks like a finding."""
    by_algorithm: dict[str, list[object]] = defaultdict(list)
    for (_, name), config in configs.items():
        by_algorithm[name] += sorted(flattened(config.model_dump(exclude={"labels"})).items())
    first: dict[str, str] = {}
    for name, settings in by_algorithm.items():
        if (other := first.setdefault(repr(settings), name)) != name:
            raise InputError(f"algorithms.{other} and algorithms.{name} have the same config")


def warn_of_changed_tasks(
    configs: Experiments, originals: Mapping[str, tuple[str, Config]]
) -> None:
    """`originals` has the built-in suite that each task comes from, and its config there."""
    tasks = defaultdict(list)
    for (task, name), config in configs.items():
        suite, original = originals[task]
        if changed := differences(comparable(original), comparable(config), OF_A_PUBLISHED_TASK):
            tasks[name, ", ".join(each.key for each in changed), suite].append(task)
    for (name, keys, suite), names in tasks.items():
        warn(
            f"{name} runs with another {keys} than {suite} has on {', '.join(names)}: "
            f"those runs are not comparable with the runs of {suite}"
        )
