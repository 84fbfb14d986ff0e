"""A benchmark suite: algorithms, tasks and seeds, spelt out as one config for each run."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.files import packaged
from dicegym.common.imports import as_paths
from dicegym.common.schema import Count, Number, Section, keyed, validate
from dicegym.common.text import lower_keys
from dicegym.common.yaml import read_yaml
from dicegym.envs.core.registry import GAMES
from dicegym.train.runs.config import ALGORITHM_SUMMARIES, Config
from dicegym.train.runs.loading import find
from dicegym.train.runs.settings import merged
from dicegym.train.runs.upgrade import CONFIG_FORMAT, suite_defaults, task_defaults
from . import suite_checks
from .layers import Layer, as_part, refuse_lost_settings
from .sweep import Arm, arms_of

MAX_RUNS = 100_000
_SPECIAL = ("per_game", "per_task", "sweep")
Part = Annotated[dict[Any, Any], BeforeValidator(as_part)]
"""Some of a config's keys. They are validated once the parts are merged."""


def _named(parts: Any) -> Any:
    if not isinstance(parts, Mapping) or not parts:
        raise ValueError("give a mapping from names to parts of a config")
    for name in lower_keys(parts.items()):
        if not (isinstance(name, str) and re.fullmatch(r"\w([\w .+=()-]{0,80}[\w)+])?", name)):
            raise ValueError(f"{name!r} is not a name that a folder can have")
    return parts


class BuiltInTask(NamedTuple):
    suite: str
    name: str
    part: dict[Any, Any]
    """The task on top of its suite's `common`, so that its budget comes along."""

    def config(self) -> Config:
        """Make its config. Every key counts as stated, since the suite ran with the defaults."""
        return validate(Config, self.part).with_settings({})


@functools.cache
def built_in_tasks(name: str) -> dict[str, BuiltInTask]:
    suite = validate(Suite, read_yaml(suites()[name]))
    return {
        task: BuiltInTask(name, task, merged(task_defaults(suite.format), suite.common, part))
        for task, part in suite.tasks.items()
    }


def _picked_tasks(given: Any) -> Iterator[BuiltInTask]:
    """Yield the tasks that `SUITE`, `SUITE/TASK` or a list of those picks. A mapping picks none."""
    for entry in [given] if isinstance(given, str) else given if checks.is_list(given) else []:
        if not isinstance(entry, str):
            raise invalid_value("a task in a list", entry, "written as SUITE/TASK")
        name, slash, task = entry.partition("/")
        tasks = built_in_tasks(checks.choice("tasks (unless it is a mapping)", name, suites()))
        yield from (
            [tasks[checks.choice(f"a task of {name}", task, tasks)]] if slash else tasks.values()
        )


def _tasks(given: Any) -> Any:
    if not (picked := [(task.name, task.part) for task in _picked_tasks(given)]):
        return _named(given)
    with located("tasks"):
        return lower_keys(picked)  # It refuses a task that is picked twice.


class Suite(Section):
    format: Annotated[Literal[1, 2], Number] = 2
    """That of its runs' configs too."""
    seeds: Count = 5
    common: Part = {}
    tasks: Annotated[dict[str, Part], BeforeValidator(_tasks)]
    algorithms: Annotated[dict[str, Part], BeforeValidator(_named)]

    def arms(self) -> list[Arm]:
        """List the algorithms. One that has a `sweep` comes once for each of its values."""
        arms = [arm for name, part in self.algorithms.items() for arm in arms_of(name, part)]
        with located("algorithms"):
            lower_keys((arm.name, arm) for arm in arms)  # Refuses two arms with one folder.
        return arms

    def layers(self, task: str, arm: Arm) -> list[Layer]:
        """List the parts of a run's config, from the bottom up."""
        algorithm = arm.algorithm
        own = {k: v for k, v in self.algorithms[algorithm].items() if k not in _SPECIAL}
        if algorithm.lower() in ALGORITHM_SUMMARIES and "algorithm" not in map(
            str.lower, arm.values
        ):
            own = {"algorithm": algorithm.lower()} | own
        below = [Layer("common", self.common), Layer(f"algorithms.{algorithm}", own)]
        per_task = self._special(algorithm, "per_task", self.tasks).get(task.lower())
        above = [*([per_task] if per_task else []), *arm.layers]
        above.append(Layer(f"tasks.{task}", self.tasks[task]))
        game = str(merged(*(layer.part for layer in below + above)).get("game")).lower()
        game = next((spec.id for spec in GAMES.values() if spec.env_name == game), game)
        per_game = self._special(algorithm, "per_game", GAMES).get(game)
        return [*below, *([per_game] if per_game else []), *above]

    def config(self, task: str, arm: Arm, layers: list[Layer]) -> Config:
        """Make the config of an experiment's first seed from its layers."""
        data = merged(suite_defaults(self.format), *(layer.part for layer in layers), {"seed": 0})
        if "algorithm" not in data:
            raise InputError(
                f"{arm.algorithm} is not a built-in algorithm, so it needs the key `algorithm`: "
                f"one of {', '.join(ALGORITHM_SUMMARIES)}, or an import path"
            )
        config = validate(Config, data | {"labels": {"task": task, **arm.labels()}})
        suite_checks.check_name(arm.algorithm, config.algorithm)
        return config

    def per_game_layers(self) -> list[Layer]:
        specials = (self._special(name, "per_game", GAMES) for name in self.algorithms)
        return [layer for special in specials for layer in special.values()]

    def _special(self, algorithm: str, key: str, known: Iterable[str]) -> dict[str, Layer]:
        """Return an algorithm's `per_game` or `per_task` parts, by the game or the task."""
        special = checks.mapping(key, keyed(self.algorithms[algorithm].get(key)))
        checks.known_keys(f"name in {key}", special, [each.lower() for each in known])
        return {
            name: Layer(
                f"algorithms.{algorithm}.{key}.{name}",
                checks.mapping(f"{key}.{name}", as_part(part)),
            )
            for name, part in special.items()
        }


def suites() -> dict[str, Path]:
    return packaged("configs/suites/*.yaml")


def load_suite(
    source: str | os.PathLike[str] | Mapping[str, Any], default_format: int = CONFIG_FORMAT
) -> dict[Path, Config]:
    """Spell out each run's config, by its folder within the benchmark's. First seeds come first.

    A suite whose runs would not be what it seems to say is refused.
    """
    place: object = source
    if isinstance(source, str | os.PathLike):
        data = read_yaml(find(source, suites()), source)
    elif isinstance(source, Mapping):
        place, data = "the suite", source
    else:
        raise invalid_value("suite", source, "a name, a file or a mapping")
    with located(place):
        as_paths(data)  # It refuses a function or a class that has no import path, by its key.
        suite = validate(Suite, data)
        if "format" not in suite.model_fields_set:
            suite = suite.model_copy(update={"format": default_format})
        arms = suite.arms()
        most_seeds = MAX_RUNS // len(suite.tasks) // len(arms)
        seeds = range(checks.integer("seeds", suite.seeds, 1, most_seeds))
        stacks, configs = [], {}
        for task, arm in itertools.product(suite.tasks, arms):
            with located(f"{arm.name} on {task}"):
                stacks.append(suite.layers(task, arm))
                configs[task, arm.name] = suite.config(task, arm, stacks[-1])
        picked = list(_picked_tasks(keyed(data)["tasks"]))
        refuse_lost_settings(stacks, suite.per_game_layers(), bool(picked))
        suite_checks.refuse_equal_algorithms(configs)
        if picked:
            originals = {task.name: (task.suite, task.config()) for task in picked}
            suite_checks.warn_of_changed_tasks(configs, originals)
    return {
        Path(task, name, f"seed-{seed}"): config.model_copy(update={"seed": seed}, deep=True)
        for seed in seeds
        for (task, name), config in configs.items()
    }
