"""The ways in which a suite's runs can differ from what its file seems to say."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.common.schema import validate
from dicegym.train.runs.algorithms import ALGORITHMS
from dicegym.train.runs.config import Config
from dicegym.train.runs.task import Task
from .layers import Layer, Setting, flattened, overlap, overrides

Pair = tuple[str, str]
"""The names of a task and of an algorithm."""
_TASK_KEYS = {"game", "rules", "rule_variations", "wrappers", "opponents", "steps", "evaluation"}
_TASK_KEYS |= {"shaping"}


def implied_by(name: str, given: Mapping[str, Any]) -> dict[str, str]:
    """A built-in algorithm's name stands for it. Any other name must be given its algorithm.

    In format 1 it need not be: there it is the default one.
    """
    if name.lower() in ALGORITHMS:
        return {"algorithm": name.lower()}
    if "algorithm" not in given and given["format"] != 1:
        raise InputError(
            f"{name} is not a built-in algorithm, so it needs the key `algorithm`: one of "
            f"{', '.join(ALGORITHMS)}, or an import path"
        )
    return {}


def check_name(name: str, algorithm: str) -> None:
    """Results go by `name`, so it must not promise another algorithm than the one that trains."""
    label, algorithm = name.lower(), algorithm.lower()
    if algorithm not in ALGORITHMS:
        return
    families = {known.removeprefix("maskable-") for known in ALGORITHMS}
    promised = families & {*re.split(r"[^a-z0-9]+", label)}
    is_of_another_family = promised and not any(family in algorithm for family in promised)
    if is_of_another_family or (label in ALGORITHMS and label != algorithm):
        raise InputError(f"it would train {algorithm} under the name {name}: change either")


def refuse_lost_settings(
    stacks: Mapping[Pair, Sequence[Layer]], per_game: Sequence[Layer], borrowed: bool
) -> None:
    """A default may give way to a special case. Any other setting that gives way is refused."""
    held: set[Setting] = set()
    lost: defaultdict[Setting, list[Setting]] = defaultdict(list)
    for layers in stacks.values():
        for setting, winner in overrides(layers):
            if overlap(setting.key, "seed") or overlap(setting.key, "labels"):
                if setting.value != "null":
                    raise InputError(
                        f"{setting} has no effect: a suite numbers and labels its runs"
                    )
            elif winner is None:
                held.add(setting)
            elif winner not in lost[setting]:
                lost[setting].append(winner)
    for setting, winners in lost.items():
        if setting in held:
            winners = [winner for winner in winners if _surprises(setting, winner, borrowed)]
        if winners:
            raise InputError(f"{setting} is overridden by {_listed(winners)}: leave out either")
    used = {layer.name for layers in stacks.values() for layer in layers}
    for layer in per_game:
        if layer.name not in used:
            raise InputError(f"{layer.name} has no effect: no task has that game")


def _surprises(setting: Setting, winner: Setting, borrowed: bool) -> bool:
    if winner.value == "null" and not overlap(winner.key, "hyperparameters"):
        return True  # It may be a line that was left empty.
    by_a_task = winner.layer.startswith("tasks.")
    return by_a_task and (borrowed or setting.layer != "common")


def _listed(settings: Sequence[Setting]) -> str:
    layers = defaultdict(list)
    for setting in settings:
        layers[f"{setting.key}: {setting.value}"].append(setting.layer)
    return "; and by ".join(f"{said} in {', '.join(names)}" for said, names in layers.items())


def refuse_equal_algorithms(configs: Mapping[Pair, Config]) -> None:
    """They would give the same numbers on every task, which looks like a finding."""
    by_algorithm: dict[str, list[Any]] = defaultdict(list)
    for (_, name), config in configs.items():
        by_algorithm[name] += sorted(flattened(config.model_dump(exclude={"labels"})).items())
    first: dict[str, str] = {}
    for name, settings in by_algorithm.items():
        if (twin := first.setdefault(repr(settings), name)) != name:
            raise InputError(f"algorithms.{twin} and algorithms.{name} have the same config")


def refuse_idle_settings(tasks: Sequence[Task]) -> None:
    """A setting that runs share need not act in each of them, but it must in one."""
    idle = [task.idle_keys() for task in tasks]
    for task, reasons in zip(tasks, idle, strict=True):
        for key, reason in reasons.items():
            value_of, labels = attrgetter(key), task.given.labels
            if not any(
                key not in others and value_of(other.given) == value_of(task.given)
                for other, others in zip(tasks, idle, strict=True)
            ):
                place = f"{labels.algorithm} on {labels.task}"
                raise InputError(f"{place}: {key} can have no effect: {reason}")


def warn_of_changed_tasks(
    configs: Mapping[Pair, Config], originals: Mapping[str, Any], lenders: Mapping[str, str]
) -> None:
    """`lenders` has the built-in suite that each task is borrowed from."""
    tasks = defaultdict(list)
    for (task, name), config in configs.items():
        original = validate(Config, originals[task])
        if changed := _changed_keys(original, config):
            tasks[name, ", ".join(changed), lenders[task]].append(task)
    for (name, keys, lender), names in tasks.items():
        warn(
            f"{name} runs with another {keys} than {lender} has on {', '.join(names)}: "
            f"those runs are not comparable with the runs of {lender}"
        )


def _changed_keys(original: Config, config: Config) -> list[str]:
    def changed(*both: Config) -> list[str]:
        unscored = {"evaluation": {"extra"}}
        before, now = (flattened(c.model_dump(include=_TASK_KEYS, exclude=unscored)) for c in both)
        return [key for key in before | now if before.get(key) != now.get(key)]

    if not (keys := changed(original, config)):
        return []
    try:  # A default that is merely spelt out changes nothing.
        return [key for key in changed(Task(original).config, Task(config).config) if key in keys]
    except Exception:  # Its runs will say why, and the other runs must go on.
        return keys
