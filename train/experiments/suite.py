"""A benchmark suite: algorithms, tasks and seeds, spelt out as one config for each run."""

import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import invalid_value
from dicegym.common.resources import packaged
from dicegym.common.yaml import Document
from dicegym.envs.core.config import GAMES
from dicegym.train.runs.config import Config, find, load, merged

FORMAT = 1
MAX_RUNS = 100_000


def suites() -> dict[str, Path]:
    return packaged("configs/suites/*.yaml")


def load_suite(source: str | os.PathLike[str]) -> dict[Path, Config]:
    """Each run's folder, relative to the benchmark's, and its config. First seeds come first."""
    document = Document.read(find(source, suites()), source)
    try:
        suite = _fields(document)
        tasks, algorithms = _tasks(suite["tasks"]), _named("algorithms", suite["algorithms"])
        most_seeds = MAX_RUNS // len(tasks) // len(algorithms)
        return {
            Path(task, algorithm, f"seed-{seed}"): _config(suite, tasks, task, algorithm, seed)
            for seed in range(checks.integer("seeds", suite["seeds"], 1, most_seeds))
            for task in tasks
            for algorithm in algorithms
        }
    except ValueError as error:
        raise document.error(None, str(error)) from None


def _fields(document: Document) -> dict[str, Any]:
    defaults = {"format": FORMAT, "seeds": 5, "common": {}, "tasks": None, "algorithms": None}
    suite = checks.fields("the suite", merged({}, document.data), defaults)
    checks.integer("format", suite["format"], FORMAT, FORMAT)
    return suite


def _tasks(given: Any) -> Mapping[str, Any]:
    """Tasks that are borrowed bring their suite's `common` along, so their budgets hold."""
    if not isinstance(given, str):
        return _named("tasks", given)
    name = checks.choice("tasks (unless it is a mapping)", given, suites())
    lender = _fields(Document.read(suites()[name]))
    return {task: merged(lender["common"], part) for task, part in lender["tasks"].items()}


def _named(key: str, parts: Any) -> Mapping[str, Any]:
    if not isinstance(parts, Mapping) or not parts:
        raise invalid_value(key, parts, "a mapping from names to parts of a config")
    for name in parts:
        if not re.fullmatch(r"\w([\w .+=()-]{0,80}[\w)+])?", name):
            raise invalid_value(f"a name in {key}", name, "one that a folder can have")
    return parts


def _part(given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise invalid_value("a part of a config", given, "a mapping")
    return given


def _config(
    suite: dict[str, Any], tasks: Mapping[str, Any], task: str, algorithm: str, seed: int
) -> Config:
    try:
        parts = suite["common"], suite["algorithms"][algorithm], tasks[task]
        common, own, on_top = (merged({}, _part(part)) for part in parts)
        game = str((common | own | on_top).get("game"))
        layers = [
            common,
            own,
            _pop_special(own, "per_game", game, GAMES),
            _pop_special(own, "per_task", task, tasks),
            on_top,
            {"seed": seed, "labels": {"task": task, "algorithm": algorithm}},
        ]
        return load(functools.reduce(merged, layers))
    except ValueError as error:
        raise ValueError(f"{algorithm} on {task}: {error}") from None


def _pop_special(own: dict[str, Any], key: str, name: str, known: Iterable[str]) -> Any:
    """What an algorithm's part says for one game or task only."""
    special = merged({}, _part(own.pop(key, {})))
    checks.known_keys(f"name in {key}", special, [each.lower() for each in known])
    return _part(special.get(name.lower(), {}))
