"""The lock that lets only one process at a time write into a folder of results.

The lock is the operating system's own, so it is released as soon as its process ends or is killed.
"""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from dicegym.common.errors import InputError
from dicegym.common.files import LOCK

# In seconds. `is_locked` takes the lock for a moment, and a run that starts at that moment must
# wait instead of failing.
_SHORT_WAIT = 1.0
_LOCKS_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class FolderInUseError(InputError):
    """Another process holds the folder's lock."""


@contextlib.contextmanager
def locked(folder: Path, patience: float = _SHORT_WAIT) -> Iterator[None]:
    """Create the folder if it is missing, and hold its lock.

    Args:
        folder: The folder of a run, a benchmark or a study.
        patience: How many seconds to wait for another process to release the lock.

    Raises:
        FolderInUseError: Another process still holds the lock after that time.
        InputError: The folder's file system does not support locks.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # filelock's fallback is a marker file, which a killed job would leave behind for ever.
        lock = FileLock(folder / LOCK, fallback_to_soft=False).acquire(timeout=patience)
    except Timeout:
        raise FolderInUseError(f"another process is working in {folder}") from None
    except OSError as error:
        if error.errno not in _LOCKS_UNSUPPORTED:
            raise
        raise InputError(
            f"the file system of {folder} does not support file locks (flock: {error.strerror}), "
            "so two processes could overwrite each other's results there. Choose a folder on "
            "another file system, or have this one mounted with support for flock"
        ) from None
    with lock:
        yield


def is_locked(folder: Path) -> bool:
    """Tell whether a live process is working in the folder. This creates no file."""
    if not (folder / LOCK).exists():
        return False
    try:
        with locked(folder, patience=0):
            return False
    except FolderInUseError:
        return True
