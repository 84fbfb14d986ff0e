"""Files: atomic writes, `.npz` without pickle, JSON, and the files that ship in the package."""

import contextlib
import json
import os
import re
import secrets
import time
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dicegym.common.compiled.jit import Array
from . import checks
from .errors import InputError, invalid_value, located
from .text import lower_keys, normalize, read_text

MAX_AGENT_BYTES = 256 * 2**20
MAX_RESULT_BYTES = 64 * 2**20
LOCK = ".lock"
_TEMPORARY = re.compile(r"\..+\.[0-9a-f]{8}\.partial")
# The errors that the readers of zip archives, arrays and JSON raise on a damaged file.
_DAMAGE = (
    *(ValueError, EOFError, OSError, MemoryError, RuntimeError, SyntaxError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. The file replaces `path` once it is complete."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        _replace(temporary, path)
    except OSError as error:
        # A "disk full" error names no file, and other errors name the temporary file, which the
        # user does not know. So name the target file instead.
        if error.errno:
            error.filename = str(path)
            del error.filename2  # Set to None, it would show in the message as "-> None".
        raise
    finally:
        temporary.unlink(missing_ok=True)


def _replace(source: Path, target: Path) -> None:
    """Rename a file over another, and try again for about a second if that is not permitted.

    Windows refuses while any process has either file open, such as a reader or a virus scanner.
    """
    for pause in (0.01, 0.03, 0.1, 0.3, 0.6):
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def is_unused(folder: Path) -> bool:
    """Tell whether a folder is empty, apart from a killed process's lock and temporary files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the results need a folder")
    return all(entry.name == LOCK or _TEMPORARY.fullmatch(entry.name) for entry in folder.glob("*"))


def write_bytes(path: Path, contents: bytes) -> None:
    with atomically(path) as temporary:
        temporary.write_bytes(contents)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, data: Mapping[str, object]) -> None:
    write_text(path, json.dumps(data, indent=2) + "\n")


def write_arrays(
    target: Path | BinaryIO, metadata: Mapping[str, object], arrays: Mapping[str, Array]
) -> None:
    if isinstance(target, Path):
        with atomically(target) as temporary, temporary.open("wb") as file:
            write_arrays(file, metadata, arrays)
    else:
        contents: dict[str, Any] = {"metadata": np.array(json.dumps(metadata)), **arrays}
        np.savez(target, **contents)


def read_arrays(
    path: Path | BinaryIO, most_bytes: int, metadata_only: bool = False
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read the metadata and the arrays, unless they would unpack to more than `most_bytes`."""
    try:
        archive: Any = np.lib.npyio.NpzFile(path)  # type: ignore[arg-type]
        with archive:
            size = sum(member.file_size for member in archive.zip.infolist())
            if size > most_bytes:
                raise InputError(f"it unpacks to {size:,} bytes, and the limit is {most_bytes:,}")
            wanted = [name for name in archive if name == "metadata" or not metadata_only]
            arrays = {name: np.asarray(archive[name]) for name in wanted}
        if "metadata" not in arrays:
            raise InputError("it has no metadata")
        metadata = json.loads(str(arrays.pop("metadata")))
        if not isinstance(metadata, dict):
            raise InputError("its metadata is not a JSON object")
    except (FileNotFoundError, PermissionError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or was not written by dicegym: {error}") from None
    return metadata, arrays


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read a JSON object that states its `format`. Its top-level keys are put in lower case."""
    try:
        data = json.loads(read_text(path, MAX_RESULT_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(data, dict):
        raise invalid_value(str(path), data, "a JSON object")
    with located(path):
        data = lower_keys(data.items())
    checks.integer(f"format in {path}", normalize(data.get("format")), 1, newest_format)
    return data


def packaged(pattern: str) -> dict[str, Path]:
    """Map the stem of each file in the package that matches the glob `pattern` to its path."""
    root = Path(str(resources.files("dicegym")))
    return {path.stem: path for path in sorted(root.glob(pattern))}
