"""Building each experiment of a suite once, so that a mistake is refused before any run trains."""

import contextvars
import warnings
from collections.abc import Collection, Mapping
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from dicegym.common.errors import InputError, located
from dicegym.common.notices import collecting, warn
from dicegym.train.config.config import Config
from dicegym.train.config.defaults import resolve
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.config.roles import Role
from dicegym.train.config.unused_keys import unused_keys
from dicegym.train.results.record import RECORD_FILE
from dicegym.train.runs.runner import check_config
from dicegym.train.sb3.global_rngs import keeping_rngs
from .suite import PlannedExperiment


class _Built(NamedTuple):
    config: ResolvedConfig
    unused_keys: dict[str, str]
    warnings: list[str]


def resolve_and_check(
    experiments: Mapping[Path, PlannedExperiment], own: Collection[Path]
) -> dict[Path, ResolvedConfig]:
    """Resolve each experiment's config, and raise the errors that its runs or its report would.

    `own` holds the folders of the experiments that this call will train. A model is built, as a
    test, only for those of them that have not begun. If every experiment of the suite has begun,
    the checks that compare experiments are skipped, so that the suite can always be finished.
    """
    new = {folder for folder in experiments if not any(folder.glob(f"seed-*/{RECORD_FILE}"))}
    built = {}
    for folder, experiment in experiments.items():
        with located(_name(folder)):
            # Build in a fresh context, so that the suite's collector of warnings does not see them.
            # They are raised again below, with the experiment's folder in front.
            with_model = folder in new and folder in own
            built[folder] = contextvars.Context().run(_build, experiment.config, with_model)
        for message in built[folder].warnings:
            warn(f"{folder}: {message}")
    configs = {folder: each.config for folder, each in built.items()}
    if new:
        _refuse_unused_settings(experiments, {k: each.unused_keys for k, each in built.items()})
        _refuse_two_tasks_under_one_name(configs)
    return configs


def _name(experiment: Path) -> str:
    return f"{experiment.name} on {experiment.parent.name}"


def _build(given: Config, with_model: bool) -> _Built:
    with collecting() as messages, warnings.catch_warnings(action="ignore"), keeping_rngs():
        config = resolve(given)
        # Check on the CPU, since the run may use another machine's GPU. The regret is turned off,
        # since it would need the game to be solved first.
        if with_model:
            on_cpu = {"device": "cpu"} if config.device != "cpu" else {}
            check_config(config.with_settings(on_cpu | {"evaluation.regret": False}))
        return _Built(config, unused_keys(given), messages)


def _refuse_unused_settings(
    experiments: Mapping[Path, PlannedExperiment], unused: Mapping[Path, Mapping[str, str]]
) -> None:
    """Refuse a setting of the user's that has no effect in any of the experiments that have it."""
    for folder, (config, inherited) in experiments.items():
        for key, reason in unused[folder].items():
            value_of = attrgetter(key)
            acts_elsewhere = any(
                key not in unused[other] and value_of(each.config) == value_of(config)
                for other, each in experiments.items()
            )
            # A key that is inherited from a published algorithm may be unused. The exception is
            # `hyperparameters`, which are unused if the run would end before its first update.
            is_only_inherited = key in inherited and key != "hyperparameters"
            if not (acts_elsewhere or is_only_inherited):
                raise InputError(f"{_name(folder)}: {key} can have no effect: {reason}")


def _refuse_two_tasks_under_one_name(configs: Mapping[Path, ResolvedConfig]) -> None:
    """Refuse algorithms that would play different games, or be scored differently, on one task."""
    first_of_task: dict[Path, Path] = {}
    for folder, config in configs.items():
        first = first_of_task.setdefault(folder.parent, folder)
        if found := configs[first].differences(config, [Role.TASK]):
            raise InputError(
                f"{first.name} and {_name(folder)} differ in {found[0]}, so they would not have "
                "the same task: give each of those values a task of its own under `tasks`"
            )
