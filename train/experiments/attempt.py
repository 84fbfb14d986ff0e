"""One try at a run of a suite, in whichever process it takes place."""

import shutil
import traceback
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple

from dicegym.common.errors import InputError
from dicegym.common.files import LOCK
from dicegym.train.runs.config import Config
from dicegym.train.runs.finding import ERROR_FILE
from dicegym.train.runs.run_folder import locked
from dicegym.train.runs.runner import run_config
from .scripts import unpack_script

_LOGS = "tensorboard"  # A run opens its logs at the start, before it has any figures.


class Failure(NamedTuple):
    """An error as text, since not every exception survives the way to another process."""

    message: str
    traceback: str
    mistake: str | None = None
    """The message of an `InputError`, which the user can put right without a traceback."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        message = "".join(traceback.format_exception_only(error)).strip()
        mistake = str(error) if isinstance(error, InputError) else None
        return cls(message, "".join(traceback.format_exception(error)), mistake)


Outcomes = Generator[tuple[Path, Failure | None], None, None]
"""Each run's folder as it ends, with its error if it failed."""


def attempt(config: Config, folder: Path, script: bytes = b"") -> Failure | None:
    """Start or resume the run. `script` is from `pack_script`."""
    try:
        unpack_script(script)
        forget_failure(folder)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is illegal")  # Runs report their illegal rate.
            run_config(config, folder, resume=True)
    except Exception as error:
        return Failure.of(error)
    return None


def holds_work(folder: Path) -> bool:
    """Tell whether a run has left more there than its config, its error and empty logs."""
    names = {entry.name for entry in folder.glob("*") if entry.suffix != ".partial"}
    return bool(names - {LOCK, ERROR_FILE, _LOGS, "config.yaml"})


def forget_failure(folder: Path) -> None:
    """A run that failed before it had anything to keep does not bind the folder to its config."""
    if folder.is_dir():
        with locked(folder):
            (folder / ERROR_FILE).unlink(missing_ok=True)
            if not holds_work(folder):
                shutil.rmtree(folder / _LOGS, ignore_errors=True)
                (folder / "config.yaml").unlink(missing_ok=True)
