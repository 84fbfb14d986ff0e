"""A benchmark suite: algorithms, tasks and seeds, spelt out as one config for each run."""

import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from dicegym.common import checks
from dicegym.common.errors import located
from dicegym.common.files import packaged
from dicegym.common.schema import Count, Number, Section, keyed, validate
from dicegym.common.text import lower_keys
from dicegym.common.yaml import read_yaml
from dicegym.envs.core.registry import GAMES
from dicegym.train.runs.config import Config, find

MAX_RUNS = 100_000
Part = Annotated[dict[Any, Any], BeforeValidator(keyed)]
"""Some of a config's keys. They are validated once the parts are merged."""


def _named(parts: Any) -> Any:
    if not isinstance(parts, Mapping) or not parts:
        raise ValueError("give a mapping from names to parts of a config")
    for name in lower_keys(parts.items()):
        if not re.fullmatch(r"\w([\w .+=()-]{0,80}[\w)+])?", name):
            raise ValueError(f"{name!r} is not a name that a folder can have")
    return parts


def _tasks(given: Any) -> Any:
    """Tasks that are borrowed bring their suite's `common` along, so their budgets hold."""
    if not isinstance(given, str):
        return _named(given)
    name = checks.choice("tasks (unless it is a mapping)", str(given), suites())
    lender = validate(Suite, read_yaml(suites()[name]))
    return {task: _merged(lender.common, part) for task, part in lender.tasks.items()}


class Suite(Section):
    format: Annotated[Literal[1], Number] = 1
    seeds: Count = 5
    common: Part = {}
    tasks: Annotated[dict[str, Part], BeforeValidator(_tasks)]
    algorithms: Annotated[dict[str, Part], BeforeValidator(_named)]

    def config(self, task: str, algorithm: str, seed: int) -> Config:
        own, on_top = dict(self.algorithms[algorithm]), self.tasks[task]
        game = str((self.common | own | on_top).get("game"))
        with located(f"{algorithm} on {task}"):
            per_game = _pop_special(own, "per_game", game, GAMES)
            per_task = _pop_special(own, "per_task", task, self.tasks)
            run = {"seed": seed, "labels": {"task": task, "algorithm": algorithm}}
            layers = self.common, own, per_game, per_task, on_top, run
            return validate(Config, functools.reduce(_merged, layers))


def suites() -> dict[str, Path]:
    return packaged("configs/suites/*.yaml")


def load_suite(source: str | os.PathLike[str]) -> dict[Path, Config]:
    """Each run's folder, relative to the benchmark's, and its config. First seeds come first."""
    data = read_yaml(find(source, suites()), source)
    with located(source):
        suite = validate(Suite, data)
        most_seeds = MAX_RUNS // len(suite.tasks) // len(suite.algorithms)
        return {
            Path(task, algorithm, f"seed-{seed}"): suite.config(task, algorithm, seed)
            for seed in range(checks.integer("seeds", suite.seeds, 1, most_seeds))
            for task in suite.tasks
            for algorithm in suite.algorithms
        }


def _merged(base: Mapping[str, Any], changes: Any) -> Any:
    """`base` with `changes` on top, section by section. Opponents are replaced whole."""
    if not isinstance(changes, Mapping):
        return changes
    base, changes = keyed(base), keyed(changes)
    whole = {str(key) if key in changes else key: value for key, value in base.items()}
    for key, value in changes.items():
        sections = key != "opponents" and isinstance(base.get(key), Mapping)
        whole[key] = _merged(base[key], value) if sections else value
    return whole


def _pop_special(own: dict[str, Any], key: str, name: str, known: Iterable[str]) -> Any:
    """What an algorithm's part says for one game or task only."""
    special = keyed(checks.mapping(key, own.pop(key, {})))
    checks.known_keys(f"name in {key}", special, [each.lower() for each in known])
    return checks.mapping(f"{key}.{name}", special.get(name.lower(), {}))
