"""The status of one run, as read from its folder. Nothing here needs torch."""

import contextlib
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.experiments.finding import ERROR_FILE
from dicegym.train.results.record import RunRecord
from dicegym.train.runs.locks import is_locked


def run_status(folder: Path) -> str:
    """Return `finished`, `running`, `failed`, `interrupted`, `killed` or `not started`.

    A killed process cannot update run.json, so only the folder's lock shows that a run is alive.
    """
    record = RunRecord.in_folder(folder)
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
