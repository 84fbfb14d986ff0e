"""One process at a time in a folder of results."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from dicegym.common.errors import InputError
from dicegym.common.files import LOCK


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder. The system holds the lock, so a killed process leaves none behind."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is working in {folder}") from None
    with lock:
        yield
