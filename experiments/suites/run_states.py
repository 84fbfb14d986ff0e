"""The status of each run of a benchmark, as read from the run's folder."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.experiments.finding import ERROR_FILE
from dicegym.experiments.workers.attempt import holds_work
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.runs.locks import is_locked
from dicegym.train.runs.run_folder import RunFolder


def run_status(folder: Path) -> str:
    """Return `finished`, `running`, `failed`, `interrupted`, `killed` or `not started`.

    A killed process cannot update run.json, so only the folder's lock shows that a run is alive.
    """
    record = RunFolder(folder).record()
    if record.is_finished:
        return record.status
    try:
        if is_locked(folder):
            return "running"
    except PermissionError:  # Testing a lock needs write access, and this is another user's folder.
        return record.status or "unknown"
    if (folder / ERROR_FILE).exists():
        return "failed"
    if record.status in ("failed", "interrupted"):
        return record.status
    return "killed" if (folder / "config.yaml").exists() else "not started"


def is_in_progress(folder: Path) -> bool:
    """Tell whether another process is training this run now."""
    with contextlib.suppress(InputError):  # `sort_runs` reports a record that cannot be read.
        return run_status(folder) == "running"
    return False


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
