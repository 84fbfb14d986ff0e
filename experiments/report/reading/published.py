"""The results that ship with the built-in suites, and combining them with the user's runs."""

import functools
import itertools
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.common.files import packaged
from dicegym.experiments.suites.suite import load_suite
from dicegym.train.config.config import Config
from .reported_run import ReportedRun


def published_files() -> dict[str, Path]:
    """List the files of published results by the names of their suites."""
    return packaged("configs/suites/*.json")


@functools.cache
def published_configs(suite: str) -> dict[tuple[str, str], Config]:
    """List a suite's configs by task and algorithm. Their defaults count as explicitly set."""
    return {
        (folder.parts[0], folder.parts[1]): config.with_settings({})
        for folder, config in load_suite(suite).items()
        if config.seed == 0
    }


def without_foreign_times(runs: list[ReportedRun]) -> list[ReportedRun]:
    """Drop the published runs' wall-clock times if the report also has times from elsewhere.

    Times that were measured on different machines are not comparable.
    """
    if len({run.published for run in runs if run.seconds}) < 2:
        return runs
    return [run.model_copy(update={"seconds": None}) if run.published else run for run in runs]


def check_one_suite_for_each_task(runs: list[ReportedRun]) -> None:
    """Refuse a task name that has published runs from two suites.

    The versions of a suite use the same task names, but differ in their budgets and seeds.
    """
    pairs = sorted({(run.task, str(run.published)) for run in runs if run.published})
    for (task, suite), (next_task, next_suite) in itertools.pairwise(pairs):
        if task == next_task:
            raise InputError(
                f"{task} has runs of {suite} and of {next_suite}, which are different tasks: "
                "make a separate report for each suite"
            )
