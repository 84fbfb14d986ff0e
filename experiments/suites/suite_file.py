"""The keys of a suite's file, and the built-in suites whose tasks another suite can use."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator

from dicegym.common import checks
from dicegym.common.errors import invalid_value, located
from dicegym.common.files import packaged
from dicegym.common.schema import Count, Number, Section, keyed, validate
from dicegym.common.text import lower_keys
from dicegym.common.yaml import read_yaml
from dicegym.envs.core.registry import GAMES
from dicegym.train.config.config import ALGORITHM_SUMMARIES, Config, role_of
from dicegym.train.config.roles import Role
from dicegym.train.config.settings import flattened, merged
from dicegym.train.config.upgrade import task_defaults
from .layers import Layer, as_part
from .sweep import Arm, arms_of

_KEYS_OF_AN_ALGORITHM = ("per_game", "per_task", "sweep")
"""The keys that a suite's algorithm has beside those of a config."""
Part = Annotated[dict[str, object], BeforeValidator(as_part)]
"""Some of a config's keys. Their values are validated once the parts have been merged."""


def suites() -> dict[str, Path]:
    """List the files of the built-in suites by their names."""
    return packaged("configs/suites/*.yaml")


class BuiltInTask(NamedTuple):
    """A task of a built-in suite."""

    suite: str
    name: str
    part: dict[str, object]
    """The task's keys merged over its suite's `common`, so that they include the step budget."""

    def config(self) -> Config:
        return validate(Config, self.part)

    def split(self) -> tuple[dict[str, object], dict[str, object]]:
        """Return the keys that define what is played and scored, and then the other keys."""
        settings = flattened(self.part)
        defining = {key: value for key, value in settings.items() if role_of(key) == Role.TASK}
        return defining, {key: value for key, value in settings.items() if key not in defining}


@functools.cache
def built_in_suite(name: str) -> "Suite":
    return validate(Suite, read_yaml(suites()[name]))


def built_in_tasks(name: str) -> dict[str, BuiltInTask]:
    """List the tasks of a built-in suite by their names."""
    suite = built_in_suite(name)
    return {
        task: BuiltInTask(name, task, merged(task_defaults(suite.format), suite.common, part))
        for task, part in suite.tasks.items()
    }


def picked_tasks(given: object) -> Iterator[BuiltInTask]:
    """Yield the built-in tasks that a suite's `tasks` selects.

    `given` is `SUITE`, `SUITE/TASK`, or a list of such names. If `given` is a mapping, the suite
    defines its own tasks, and nothing is yielded.
    """
    for entry in [given] if isinstance(given, str) else given if checks.is_list(given) else []:
        if not isinstance(entry, str):
            raise invalid_value("a task in a list", entry, "written as SUITE/TASK")
        name, slash, task = entry.partition("/")
        tasks = built_in_tasks(checks.choice("tasks (unless it is a mapping)", name, suites()))
        yield from (
            [tasks[checks.choice(f"a task of {name}", task, tasks)]] if slash else tasks.values()
        )


def _read_named_parts(parts: object) -> object:
    if not isinstance(parts, Mapping) or not parts:
        raise ValueError("give a mapping from names to parts of a config")
    for name in lower_keys(parts.items()):
        if not (isinstance(name, str) and re.fullmatch(r"\w([\w .+=()-]{0,80}[\w)+])?", name)):
            raise ValueError(f"{name!r} is not a name that a folder can have")
    return parts


def _read_tasks(given: object) -> object:
    """Read a suite's `tasks`.

    Of a built-in task, only the keys that define what is played and scored are kept. Tasks are the
    top layer of a config, so nothing can override those keys.
    """
    if not (picked := [(task.name, task.split()[0]) for task in picked_tasks(given)]):
        return _read_named_parts(given)
    with located("tasks"):
        return lower_keys(picked)  # This refuses a task that is picked twice.


class Suite(Section):
    """A suite as its file states it."""

    format: Annotated[Literal[1, 2, 3], Number] = 3
    """The format of the suite and of its runs' configs."""
    seeds: Count = 5
    common: Part = {}
    tasks: Annotated[dict[str, Part], BeforeValidator(_read_tasks)]
    algorithms: Annotated[dict[str, Part], BeforeValidator(_read_named_parts)]

    def arms(self) -> list[Arm]:
        """List the arms: one for each algorithm, or for each combination of its swept values."""
        arms = [arm for name, part in self.algorithms.items() for arm in arms_of(name, part)]
        with located("algorithms"):
            lower_keys((arm.name, arm) for arm in arms)  # This refuses two arms with one folder.
        return arms

    def layers(self, task: str, arm: Arm) -> list[Layer]:
        """List the layers of an experiment's config, from the bottom up."""
        name = arm.algorithm
        own = {k: v for k, v in self.algorithms[name].items() if k not in _KEYS_OF_AN_ALGORITHM}
        if name.lower() in ALGORITHM_SUMMARIES and "algorithm" not in map(str.lower, arm.values):
            own = {"algorithm": name.lower()} | own
        below = [Layer("common", self.common), Layer(f"algorithms.{name}", own)]
        per_task = self._special_cases(name, "per_task", self.tasks).get(task.lower())
        above = [*([per_task] if per_task else []), *arm.layers]
        above.append(Layer(f"tasks.{task}", self.tasks[task]))
        game = str(merged(*(layer.part for layer in below + above)).get("game")).lower()
        game = next((spec.id for spec in GAMES.values() if spec.env_name == game), game)
        per_game = self._special_cases(name, "per_game", GAMES).get(game)
        return [*below, *([per_game] if per_game else []), *above]

    def per_game_layers(self) -> list[Layer]:
        cases = (self._special_cases(name, "per_game", GAMES) for name in self.algorithms)
        return [layer for by_game in cases for layer in by_game.values()]

    def _special_cases(self, algorithm: str, key: str, known: Iterable[str]) -> dict[str, Layer]:
        """Return an algorithm's `per_game` or `per_task` layers, by the game or the task."""
        cases = checks.mapping(key, keyed(self.algorithms[algorithm].get(key)))
        checks.known_keys(f"name in {key}", cases, [each.lower() for each in known])
        return {
            name: Layer(
                f"algorithms.{algorithm}.{key}.{name}",
                checks.mapping(f"{key}.{name}", as_part(part)),
            )
            for name, part in cases.items()
        }
