"""Files that are written whole or not at all, and `.npz` files that are read without pickle."""

import contextlib
import json
import os
import re
import secrets
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..envs.jit import Array

MAX_AGENT_BYTES = 256 * 2**20
_DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.partial")
_ORPHAN_SECONDS = 3600


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once it is complete."""
    for orphan in path.parent.glob(".*.partial"):  # Left by a process that was killed.
        with contextlib.suppress(OSError):
            if time.time() - orphan.stat().st_mtime > _ORPHAN_SECONDS and _DRAFT.fullmatch(
                orphan.name
            ):
                orphan.unlink()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_arrays(
    target: Path | BinaryIO, metadata: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    if isinstance(target, Path):
        with atomically(target) as draft, draft.open("wb") as file:
            write_arrays(file, metadata, arrays)
    else:
        contents: dict[str, Any] = {"metadata": np.array(json.dumps(metadata)), **arrays}
        np.savez(target, **contents)


def read_arrays(path: Path | BinaryIO, most_bytes: int) -> tuple[dict[str, Any], dict[str, Array]]:
    """The metadata and the arrays. A damaged file raises `ValueError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > most_bytes:
                raise ValueError(f"it unpacks to {size:,} bytes, and the limit is {most_bytes:,}")
            arrays = {}
            for name in archive.namelist():
                with archive.open(name) as member:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                    arrays[name.removesuffix(".npy")] = array
        if "metadata" not in arrays:
            raise ValueError("it has no metadata")
        metadata = json.loads(str(arrays.pop("metadata")))
        if not isinstance(metadata, dict):
            raise ValueError("its metadata is not a JSON object")
    except (FileNotFoundError, PermissionError):
        raise
    except (zipfile.BadZipFile, zlib.error, *_DAMAGE) as error:
        raise ValueError(f"{path} is damaged, or was not written by dicegym: {error}") from None
    return metadata, arrays


# What the readers of zip archives, arrays and JSON raise on bytes that make no sense to them.
_DAMAGE = (ValueError, EOFError, OSError, MemoryError, RuntimeError, SyntaxError, OverflowError)


def read_text(path: Path, most_bytes: int) -> str:
    """A text file as editors save it: UTF-8 or UTF-16, with or without a mark, any line ends."""
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise ValueError(f"{path} is larger than the limit of {most_bytes:,} bytes")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        if encoding_of(data) != "utf-8-sig":
            raise ValueError(f"{path} is not a text file: {error}") from None
        text = data.decode("cp1252", errors="replace")  # Older Windows editors.
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(start: bytes) -> str:
    """JSON's way of telling UTF-8, -16 and -32 apart works for any text that starts in ASCII."""
    encoding = json.detect_encoding(start[:4])
    return "utf-8-sig" if encoding == "utf-8" else encoding
