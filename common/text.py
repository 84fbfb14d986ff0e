"""Text and data as people and their tools save them, brought to one spelling."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_DECIMAL = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_DEEPEST = 5  # A number in a row of a sheet of a position.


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


def scalar(word: str) -> Any:
    """The number or the flag that a word spells, or else the word."""
    if word.lower() in _FLAGS:
        return _FLAGS[word.lower()]
    if len(word) >= 100 or not _DECIMAL.fullmatch(word):
        return word
    if _INTEGER.fullmatch(word):
        return int(word)
    # Not 1.000, which is a thousand to many people.
    return tidied(float(word)) if "e" in word.lower() or word.endswith(".0") else float(word)


def with_lower_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    lowered: dict[Any, Any] = {}
    for key, value in pairs:
        name = key.strip().lower() if isinstance(key, str) else key
        if name in lowered:
            raise ValueError(f"{name} is given twice")
        lowered[name] = value
    return lowered


def tidied(data: Any, depth: int = 0) -> Any:
    """JSON data with keys in lower case, quoted numbers as numbers, and 2.0 as 2."""
    if isinstance(data, str):
        return scalar(data.strip())
    if isinstance(data, float):
        return int(data) if data.is_integer() and abs(data) < 2**53 else data
    if isinstance(data, list | tuple) and depth < _DEEPEST:
        return [tidied(item, depth + 1) for item in data]
    if isinstance(data, Mapping) and depth < _DEEPEST:
        return with_lower_keys([(key, tidied(value, depth + 1)) for key, value in data.items()])
    return data
