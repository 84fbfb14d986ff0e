"""Sorting a benchmark's runs into those that are finished, pending, in progress or failed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.experiments.workers.attempt import holds_work
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.runs.run_folder import RunFolder
from .run_status import run_status


@dataclass
class SortedRuns:
    """A suite's runs, grouped by their status. A benchmark updates the groups as its runs end."""

    finished: list[Path] = field(default_factory=list)
    pending: list[Path] = field(default_factory=list)
    """The runs to start or to resume."""
    in_progress: list[Path] = field(default_factory=list)
    """The runs that other processes are training."""
    failed: dict[str, str] = field(default_factory=dict)
    """The error of each run that has failed or cannot be resumed, by the run's folder."""


def sort_runs(runs: Mapping[Path, ResolvedConfig]) -> SortedRuns:
    """Sort the runs by the state of their folders.

    Raises:
        InputError: A finished run's config differs from the config that the suite now gives it.
    """
    result = SortedRuns()
    for folder, config in runs.items():
        status = None
        try:
            status = run_status(folder)
            if holds_work(folder):
                RunFolder(folder).check_same(config)
        except InputError as error:
            error.with_advice(f"To train it anew, delete {folder} or choose another --out")
            if status == "finished":
                raise InputError(f"the suite has changed: {error}") from None
            result.failed[str(folder)] = str(error)
            warn(str(error))
        else:
            groups = {"finished": result.finished, "running": result.in_progress}
            groups.get(status, result.pending).append(folder)
    return result
