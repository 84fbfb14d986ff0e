"""A benchmark suite: algorithms, tasks and seeds, spelt out as one config for each run."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from dicegym.common import checks
from dicegym.common.errors import invalid_value, located
from dicegym.common.files import packaged
from dicegym.common.schema import Count, Number, Section, keyed, validate
from dicegym.common.text import lower_keys
from dicegym.common.yaml import read_yaml
from dicegym.envs.core.registry import GAMES
from dicegym.train.runs.config import Config, find
from .layers import Layer, as_part, merged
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


def _borrowed(given: Any) -> Iterator[tuple[str, str, Any]]:
    """The suite, name and part of each task that `SUITE`, `SUITE/TASK` or a list of them picks.

    A task brings its suite's `common` along, so its budget holds.
    """
    for entry in [given] if isinstance(given, str) else given if checks.is_list(given) else []:
        if not isinstance(entry, str):
            raise invalid_value("a task in a list", entry, "written as SUITE/TASK")
        name, slash, task = entry.partition("/")
        name = checks.choice("tasks (unless it is a mapping)", name, suites())
        lender = validate(Suite, read_yaml(suites()[name]))
        picked = [checks.choice(f"a task of {name}", task, lender.tasks)] if slash else lender.tasks
        for task in picked:
            # In format 1, a task that does not mention shaping has none.
            unshaped = {"shaping": 0} if lender.format == 1 else {}
            yield name, task, merged(unshaped, lender.common, lender.tasks[task])


def _tasks(given: Any) -> Any:
    borrowed = [(task, part) for _, task, part in _borrowed(given)]
    if not borrowed:
        return _named(given)
    with located("tasks"):
        return lower_keys(borrowed)  # Refuses a task that is picked twice.


class Suite(Section):
    format: Annotated[Literal[1, 2], Number] = 2
    """That of its runs' configs too."""
    seeds: Count = 5
    common: Part = {}
    tasks: Annotated[dict[str, Part], BeforeValidator(_tasks)]
    algorithms: Annotated[dict[str, Part], BeforeValidator(_named)]

    def arms(self) -> list[Arm]:
        """The algorithms, with each one that has a `sweep` once for each of its values."""
        arms = [arm for name, part in self.algorithms.items() for arm in arms_of(name, part)]
        with located("algorithms"):
            lower_keys((arm.name, arm) for arm in arms)  # Refuses two arms with one folder.
        return arms

    def layers(self, task: str, arm: Arm) -> list[Layer]:
        """What a run's config is made of, from the bottom up."""
        algorithm = arm.algorithm
        own = {k: v for k, v in self.algorithms[algorithm].items() if k not in _SPECIAL}
        below = [Layer("common", self.common), Layer(f"algorithms.{algorithm}", own)]
        per_task = self._special(algorithm, "per_task", self.tasks).get(task.lower())
        above = [*([per_task] if per_task else []), *arm.layers]
        above.append(Layer(f"tasks.{task}", self.tasks[task]))
        game = str(merged(*(layer.part for layer in below + above)).get("game")).lower()
        game = next((spec.id for spec in GAMES.values() if spec.env_name == game), game)
        per_game = self._special(algorithm, "per_game", GAMES).get(game)
        return [*below, *([per_game] if per_game else []), *above]

    def per_game_layers(self) -> list[Layer]:
        specials = (self._special(name, "per_game", GAMES) for name in self.algorithms)
        return [layer for special in specials for layer in special.values()]

    def _special(self, algorithm: str, key: str, known: Iterable[str]) -> dict[str, Layer]:
        """What an algorithm's part says for one game or task only."""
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
    source: str | os.PathLike[str] | Mapping[str, Any], default_format: int = 2
) -> dict[Path, Config]:
    """Each run's folder, relative to the benchmark's, and its config. First seeds come first.

    It refuses a suite whose runs would not be what it seems to say.
    """
    from . import scripts, suite_checks  # They need torch, which listing the suites does not.

    place: object = source
    if isinstance(source, str | os.PathLike):
        data = read_yaml(find(source, suites()), source)
    elif isinstance(source, Mapping):
        place, data = "the suite", source
    else:
        raise invalid_value("suite", source, "a name, a file or a mapping")
    with located(place):
        scripts.check_objects(data)
        suite = validate(Suite, data)
        stated = {"format": suite.format if "format" in suite.model_fields_set else default_format}
        arms = suite.arms()
        most_seeds = MAX_RUNS // len(suite.tasks) // len(arms)
        seeds = range(checks.integer("seeds", suite.seeds, 1, most_seeds))
        stacks, configs = {}, {}
        for task, arm in itertools.product(suite.tasks, arms):
            with located(f"{arm.name} on {task}"):
                stacks[task, arm.name] = layers = suite.layers(task, arm)
                given = merged(stated, *(layer.part for layer in layers))
                implied = suite_checks.implied_by(arm.algorithm, given)
                whole = merged(implied, given, {"seed": 0})
                whole["labels"] = {"task": task, **arm.labels()}
                configs[task, arm.name] = config = validate(Config, whole)
                scripts.check_storable(config)
                suite_checks.check_name(arm.algorithm, config.algorithm)
        lenders = {task: lender for lender, task, _ in _borrowed(keyed(data)["tasks"])}
        suite_checks.refuse_lost_settings(stacks, suite.per_game_layers(), bool(lenders))
        suite_checks.refuse_equal_algorithms(configs)
        if lenders:
            suite_checks.warn_of_changed_tasks(configs, suite.tasks, lenders)
    return {
        Path(task, name, f"seed-{seed}"): config.model_copy(update={"seed": seed}, deep=True)
        for seed in seeds
        for (task, name), config in configs.items()
    }
