"""Finding the usual mistakes in a config or a suite before torch is imported, which takes seconds.

The library reads and checks the same input again, so its warnings are not shown here.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

from dicegym.common.errors import located
from dicegym.common.imports import is_import_path
from dicegym.experiments.suites.results import results_folder
from dicegym.experiments.suites.suite import plan_suite
from dicegym.train.config.config import built_in_name
from dicegym.train.config.loading import load
from dicegym.train.config.task_env import describe_env


def check_config(source: str, settings: Sequence[str], results: Path | None = None) -> None:
    with warnings.catch_warnings(action="ignore"):
        config = load(source, settings, results)
        with located(source):
            if not is_import_path(config.algorithm):
                built_in_name(config.algorithm)
            if not (is_import_path(config.game) or config.wrappers):  # No user's code runs twice.
                describe_env(config)


def check_suite(suite: str, out: Path | None) -> None:
    with warnings.catch_warnings(action="ignore"):
        plan_suite(suite, results_folder(out, suite, "", "benchmark"))
