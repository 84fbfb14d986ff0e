"""One attempt at a run of a suite, in a local worker process or on a Ray worker."""

import shutil
import traceback
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

from dicegym.common.errors import InputError
from dicegym.common.files import LOCK
from dicegym.common.notices import ResultWarning
from dicegym.experiments.finding import ERROR_FILE
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.runs.locks import FolderInUseError, locked
from dicegym.train.runs.runner import run_config
from .scripts import unpack_script

_LOGS = "tensorboard"  # A run creates this folder at its start, before it has any results.


class Failure(NamedTuple):
    """An exception as text, because not every exception can be sent to another process."""

    message: str
    traceback: str
    mistake: str | None = None
    """The message of an `InputError`, which the user can fix without seeing a traceback."""
    was_in_use: bool = False
    """Whether the attempt ended because another process was working in the run's folder."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(
            message="".join(traceback.format_exception_only(error)).strip(),
            traceback="".join(traceback.format_exception(error)),
            mistake=str(error) if isinstance(error, InputError) else None,
            was_in_use=isinstance(error, FolderInUseError),
        )


Outcomes = Generator[tuple[Path, Failure | None], None, None]
"""Yields each run's folder when the run ends, together with its failure or `None`."""


def attempt(config: ResolvedConfig, folder: Path, script: bytes = b"") -> Failure | None:
    """Start or resume a run, and return its failure, or `None` if the run has finished.

    `script` holds the calling script's functions and classes, as `pack_script` pickled them.
    """
    try:
        unpack_script(script)
        clear_failure(folder)
        with warnings.catch_warnings():
            # A run records its rate of illegal actions, so a warning about each adds nothing.
            warnings.filterwarnings("ignore", ".*is illegal")
            # A run also records these warnings, and the caller shows them once the run has ended.
            warnings.simplefilter("ignore", ResultWarning)
            run_config(config, folder, resume=True)
    except Exception as error:
        return Failure.of(error)
    return None


def holds_work(folder: Path) -> bool:
    """Tell whether a run's folder holds more than its config, its error file and empty logs."""
    names = {entry.name for entry in folder.glob("*") if entry.suffix != ".partial"}
    return bool(names - {LOCK, ERROR_FILE, _LOGS, "config.yaml"})


def clear_failure(folder: Path) -> None:
    """Remove an earlier attempt's error file.

    If that attempt produced no results, its config is removed too, so that the folder can be used
    for a corrected config.
    """
    if folder.is_dir():
        with locked(folder):
            (folder / ERROR_FILE).unlink(missing_ok=True)
            if not holds_work(folder):
                shutil.rmtree(folder / _LOGS, ignore_errors=True)
                (folder / "config.yaml").unlink(missing_ok=True)
