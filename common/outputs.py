"""Replacing the files that a command wrote earlier, without losing the user's edits to them."""

import hashlib
import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from . import checks
from .files import read_json, write_bytes, write_json

FORMAT = 1
_DIGESTS = ".written.json"


def replace_outputs(folder: Path, files: Mapping[str, bytes], optional: Iterable[str] = ()) -> None:
    """Write `files`, and remove the files of the last call that this call does not write.

    Before a file is replaced or removed, it is compared with what the last call wrote. If it
    differs, it may hold the user's work, and is moved to a backup folder.

    Args:
        folder: Where the files go.
        files: Each file's name and contents.
        optional: The names of other files that an earlier call may have written. Only these files
            can be removed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    digests = {name: _digest(contents) for name, contents in files.items()}
    left_over = set(optional) - files.keys()
    written = {}
    if (path := folder / _DIGESTS).exists():
        written = checks.mapping(f"files in {path}", read_json(path, FORMAT).get("files"))
        left_over &= written.keys()

    def is_edited(name: str) -> bool:
        ours = written.get(name), digests.get(name)
        return (folder / name).is_file() and _digest((folder / name).read_bytes()) not in ours

    if edited := sorted(filter(is_edited, {*files, *left_over})):
        back_up(folder, edited)
    for name, contents in files.items():
        write_bytes(folder / name, contents)
    for name in left_over:
        (folder / name).unlink(missing_ok=True)
    write_json(path, {"format": FORMAT, "files": digests})


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def back_up(folder: Path, names: Sequence[str]) -> None:
    """Move files into a new subfolder `backup-N`, and log a warning that names them.

    `names` are paths relative to `folder`, and may lie in its subfolders.
    """
    candidates = (folder / f"backup-{number}" for number in itertools.count(1))
    backup = next(path for path in candidates if not path.exists())
    backup.mkdir()
    for name in names:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).rename(backup / name)
    logging.getLogger(__name__).warning(
        "These files may hold your own work, and were moved to %s: %s", backup, ", ".join(names)
    )
