"""The results that ship with the built-in suites, and how they meet the user's own runs."""

import functools
import itertools
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.common.files import packaged
from dicegym.train.experiments.suite import load_suite
from dicegym.train.runs.config import Config
from .reported_run import ReportedRun


def published_files() -> dict[str, Path]:
    """List the files of published results by the names of their suites."""
    return packaged("configs/suites/*.json")


@functools.cache
def published_configs(suite: str) -> dict[tuple[str, str], Config]:
    """List a suite's configs by task and algorithm, with every key counting as stated."""
    return {
        (folder.parts[0], folder.parts[1]): config.with_settings({})
        for folder, config in load_suite(suite).items()
        if config.seed == 0
    }


def without_foreign_times(runs: list[ReportedRun]) -> list[ReportedRun]:
    """Drop the published runs' times if other runs have times, which are of another machine."""
    if len({run.published for run in runs if run.seconds}) < 2:
        return runs
    return [run.model_copy(update={"seconds": None}) if run.published else run for run in runs]


def check_one_suite_for_each_task(runs: list[ReportedRun]) -> None:
    """Versions of a suite share their tasks' names, but not their budgets or their seeds."""
    pairs = sorted({(run.task, str(run.published)) for run in runs if run.published})
    for (task, suite), (next_task, next_suite) in itertools.pairwise(pairs):
        if task == next_task:
            raise InputError(
                f"{task} has runs of {suite} and of {next_suite}, which are different tasks: "
                "report them apart"
            )
