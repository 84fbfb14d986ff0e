"""Text and data as people and their tools save them, brought to one spelling."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import InputError

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# cp437 has a letter for every byte, so that a comment in any other code page does no harm.
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_ENCODINGS = [*_UNICODE, "cp1252", "cp437"]
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_DECIMAL = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
COMMA = re.compile(r"[-+]?[0-9.]+(?:,[0-9]+)+(?:[eE][-+]?[0-9]+)?")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_DEEPEST = 5  # A number in a row of a sheet of a position.


class Scalar(str):
    """A key or value as a file spells it. Whoever reads it decides whether it is a number."""

    line: int | None = None


def line_of(value: object) -> str:
    """The start of a message about something that may have come from a file."""
    return f"line {value.line}: " if isinstance(value, Scalar) and value.line else ""


def decode(data: bytes, path: Path) -> "CharsetMatch":
    from charset_normalizer import from_bytes

    if (text := from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()) is None:
        raise InputError(f"{path} is not a text file")
    return text


def read_text(path: Path, most_bytes: int) -> str:
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes:,} bytes")
    return str(decode(data, path))


def read_scalar(word: str) -> Any:
    """The number or the flag that a word spells, or else the word: `1e6` is an int, `no` False."""
    if word.lower() in _FLAGS:
        return _FLAGS[word.lower()]
    if len(word) >= 100 or not _DECIMAL.fullmatch(word):
        return str(word)
    if _INTEGER.fullmatch(word):
        return int(word)
    # Not 1.000, which is a thousand to many people.
    return normalize(float(word)) if "e" in word.lower() or word.endswith(".0") else float(word)


def interpret(data: Any) -> Any:
    """Data that has no type of ours, with a file's scalars and NumPy's as plain values."""
    if isinstance(data, Scalar):
        if COMMA.fullmatch(data):
            hint = "write 0.5 or 1_000, and lists as [1, 2]"
            raise InputError(f"{line_of(data)}{data} has a comma: {hint}")
        return read_scalar(data)
    if type(data) is dict:
        return {str(k) if isinstance(k, Scalar) else k: interpret(v) for k, v in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map(interpret, data))
    return data.tolist() if isinstance(data, np.generic | np.ndarray) else data


def lower_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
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


def normalize(data: Any, depth: int = 0) -> Any:
    """Data that holds no free text, with keys in lower case, "2" and 2.0 as 2."""
    if isinstance(data, str):
        return normalize(interpret(data)) if isinstance(data, Scalar) else read_scalar(data.strip())
    if isinstance(data, float):
        return int(data) if data.is_integer() and abs(data) < 2**53 else data
    if isinstance(data, list | tuple) and depth < _DEEPEST:
        return [normalize(item, depth + 1) for item in data]
    if isinstance(data, Mapping) and depth < _DEEPEST:
        return {key: normalize(item, depth + 1) for key, item in lower_keys(data.items()).items()}
    return data


def leaves(data: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each key and value in nested data, with the key that it stands under."""
    if isinstance(data, Mapping):
        for name, value in data.items():
            yield key, name  # The keys of `opponents` may be import paths.
            yield from leaves(value, f"{key}.{name}" if key else str(name))
    elif isinstance(data, list | tuple):
        for item in data:
            yield from leaves(item, key)
    else:
        yield key, data
