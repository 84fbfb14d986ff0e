"""Reading users' text files in common encodings, and normalizing their keys and numbers."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r".*\.\d{3}")
_ZERO_PADDED = re.compile(r"0\d+")
WITH_COMMA = re.compile(r"[-+]?[0-9.]+(?:,[0-9]+)+(?:[eE][-+]?[0-9]+)?")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_DEEPEST = 5  # The deepest value that needs normalizing is a number in a row of a Qwixx position.


class Scalar(str):
    """A key or value as the text that a file contains.

    The code that uses the value decides whether it is a number.
    """

    line: int | None = None


def line_of(value: object) -> str:
    """Return "line N: " for a value that came from a file, and "" for any other value."""
    return f"line {value.line}: " if isinstance(value, Scalar) and value.line else ""


def read_text(path: Path, most_bytes: int) -> str:
    """Read a user's text file: UTF-8 if it is valid as such, or else UTF-16 or Windows-1252."""
    from ftfy import guess_bytes

    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes:,} bytes")
    with contextlib.suppress(UnicodeDecodeError):
        text, _ = guess_bytes(data)
        if "\0" not in text:
            return text.removeprefix("\N{BYTE ORDER MARK}")
    raise InputError(f"{path} is not text in UTF-8, UTF-16 with a byte-order mark, or Windows-1252")


def _read_scalar(word: str) -> bool | int | float | str:
    """Convert a word to a boolean or a number if it looks like one, or else return the word.

    A whole number becomes an int, however it is written. The exception is `1.000`, which many
    people read as a thousand. It stays a float, so that it is refused wherever an integer is
    required.
    """
    if WITH_COMMA.fullmatch(word) and isinstance(word, Scalar):
        hint = "write 0.5 or 1_000, and lists as [1, 2]"
        raise InputError(f"{line_of(word)}{word} has a comma: {hint}")
    if len(word) >= 100 or not _NUMBER.fullmatch(word):
        return _FLAGS.get(word.lower(), str(word))
    if word.lstrip("+-").replace("_", "").isdigit():
        return int(word)
    return float(word) if _MAYBE_THOUSANDS.fullmatch(word) else _int_if_whole(float(word))


def _int_if_whole(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def interpret(data: Any) -> Any:
    """Convert data that may hold free text, such as a wrapper's arguments, to plain Python values.

    Only scalars from a file are read as numbers or booleans. A name such as `007` stays text.
    """
    if isinstance(data, Scalar):
        return str(data) if _ZERO_PADDED.fullmatch(data) else _read_scalar(data)
    if type(data) is dict:
        return {str(k) if isinstance(k, Scalar) else k: interpret(v) for k, v in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map(interpret, data))
    return data.tolist() if isinstance(data, np.generic | np.ndarray) else data


def normalize(data: Any, depth: int = 0) -> Any:
    """Put keys in lower case, and convert values such as "2" and 2.0 to 2.

    Use this only for data without free text, since any string that looks like a number is
    converted.
    """
    if isinstance(data, str):
        return _read_scalar(data if isinstance(data, Scalar) else data.strip())
    if isinstance(data, float):
        return _int_if_whole(data)
    if isinstance(data, list | tuple) and depth < _DEEPEST:
        return [normalize(item, depth + 1) for item in data]
    if isinstance(data, Mapping) and depth < _DEEPEST:
        return {key: normalize(item, depth + 1) for key, item in lower_keys(data.items()).items()}
    return data


def lower_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Make a dict with its keys in lower case, and refuse a key that is given twice."""
    lowered: dict[Any, Any] = {}
    for key, value in pairs:
        name = key.strip().lower() if isinstance(key, str) else key
        if name in lowered:
            raise InputError(f"{line_of(key)}{name} is given twice")
        if isinstance(key, Scalar):
            name = Scalar(name)
            name.line = key.line
        lowered[name] = value
    return lowered


def leaves(data: object, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield `(path, item)` for each key and each leaf value in nested data.

    For a value, `path` is its dotted key. For a key, `path` is the dotted key of its mapping.
    """
    if isinstance(data, Mapping):
        for name, value in data.items():
            yield key, name  # The keys of `opponents` may be import paths.
            yield from leaves(value, f"{key}.{name}" if key else str(name))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from leaves(item, key)
    else:
        yield key, data
