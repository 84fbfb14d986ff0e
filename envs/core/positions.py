"""A user's position, as data or as a file."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import invalid_value
from dicegym.common.text import tidied


def read_position(given: object) -> dict[str, Any]:
    """The position in one spelling. Its game checks what it says."""
    name = "a position"
    if isinstance(given, str | os.PathLike):
        from dicegym.common.yaml import Document

        file = Path(given).expanduser()
        if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a very long name.)
            raise invalid_value(name, given, "a mapping, or a file that exists")
        name, given = f"{file}: {name}", Document.read(file).data
    position = tidied(given)
    if not isinstance(position, dict):
        raise invalid_value(name, given, "a mapping")
    return position


@contextlib.contextmanager
def naming_the_file(given: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if isinstance(given, str | os.PathLike):
            raise ValueError(f"{given}: {error}") from None
        raise


def players_in(position: dict[str, Any], key: str) -> int:
    """How many players a position has, which lists them under `key`."""
    return len(checks.items(f"the position's {key}", position.get(key)))
