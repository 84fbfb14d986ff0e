"""A benchmark suite: algorithms, tasks and seeds, spelt out as one config for each run."""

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
from .layers import Layer, as_part, merged

MAX_RUNS = 100_000
_SPECIAL = ("per_game", "per_task")
Part = Annotated[dict[Any, Any], BeforeValidator(as_part)]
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
    return {task: merged(lender.common, part) for task, part in lender.tasks.items()}


class Suite(Section):
    format: Annotated[Literal[1], Number] = 1
    seeds: Count = 5
    common: Part = {}
    tasks: Annotated[dict[str, Part], BeforeValidator(_tasks)]
    algorithms: Annotated[dict[str, Part], BeforeValidator(_named)]

    def layers(self, task: str, algorithm: str) -> list[Layer]:
        """What a run's config is made of, from the bottom up."""
        own = {k: v for k, v in self.algorithms[algorithm].items() if k not in _SPECIAL}
        below = [Layer("common", self.common), Layer(f"algorithms.{algorithm}", own)]
        per_task = self._special(algorithm, "per_task", self.tasks).get(task.lower())
        above = [*([per_task] if per_task else []), Layer(f"tasks.{task}", self.tasks[task])]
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


def load_suite(source: str | os.PathLike[str]) -> dict[Path, Config]:
    """Each run's folder, relative to the benchmark's, and its config. First seeds come first.

    It warns wherever the runs may not be what the file seems to say.
    """
    from . import suite_checks  # It needs torch, which listing the suites does not.

    data = read_yaml(find(source, suites()), source)
    with located(source):
        suite = validate(Suite, data)
        most_seeds = MAX_RUNS // len(suite.tasks) // len(suite.algorithms)
        seeds = range(checks.integer("seeds", suite.seeds, 1, most_seeds))
        stacks, configs = {}, {}
        for task in suite.tasks:
            for name in suite.algorithms:
                with located(f"{name} on {task}"):
                    stacks[task, name] = layers = suite.layers(task, name)
                    given = merged(*(layer.part for layer in layers))
                    run = {"seed": 0, "labels": {"task": task, "algorithm": name}}
                    whole = merged(suite_checks.implied_by(name), given, run)
                    configs[task, name] = config = validate(Config, whole)
                    suite_checks.check_name(name, config.algorithm, "algorithm" in given)
        lender = keyed(data)["tasks"]
        suite_checks.warn_of_lost_settings(stacks, suite.per_game_layers(), isinstance(lender, str))
        suite_checks.warn_of_equal_algorithms(configs)
        if isinstance(lender, str):
            suite_checks.warn_of_changed_tasks(configs, suite.tasks, lender)
    return {
        Path(task, name, f"seed-{seed}"): config.model_copy(update={"seed": seed}, deep=True)
        for seed in seeds
        for (task, name), config in configs.items()
    }
