"""Building each experiment of a suite once, so that a fault is refused before any run trains."""

import contextvars
import warnings
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from pathlib import Path

from dicegym.common.errors import InputError, located
from dicegym.common.notices import collecting, warn
from dicegym.train.runs.config import Config
from dicegym.train.runs.record import RECORD_FILE
from dicegym.train.runs.runner import check_config
from dicegym.train.runs.task import Task
from dicegym.train.sb3.global_rngs import keeping_rngs


def try_out(experiments: Mapping[Path, Config], own: Collection[Path]) -> dict[Path, Task]:
    """Make each experiment's task, by its folder. For a new one, also build all that a run does.

    Models are built only for the `own` experiments, which this process will train.
    """
    tasks = {}
    new = [folder for folder in experiments if not any(folder.glob(f"seed-*/{RECORD_FILE}"))]
    for folder, config in experiments.items():
        with located(f"{config.labels.algorithm} on {config.labels.task}"):
            is_built = folder in new and folder in own
            # In a context of its own, so that the suite gets each warning only with its folder.
            tasks[folder], messages = contextvars.Context().run(_build, config, is_built)
        for message in messages:
            warn(f"{folder}: {message}")
    if new:
        _refuse_idle_settings(list(tasks.values()))
    return tasks


def _build(config: Config, with_its_model: bool) -> tuple[Task, list[str]]:
    with collecting() as messages, warnings.catch_warnings(action="ignore"), keeping_rngs():
        task = Task(config)
        if with_its_model:  # The GPU may be another machine's, and the check needs no solved game.
            check_config(config.with_settings({"device": "cpu", "evaluation.regret": False}))
    return task, messages


def _refuse_idle_settings(tasks: Sequence[Task]) -> None:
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
