"""The errors that users can put right themselves."""

import difflib
import reprlib
from collections.abc import Iterable


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def invalid_value(name: str, value: object, allowed: str) -> ValueError:
    return ValueError(f"{name} must be {allowed}, not {reprlib.repr(value)}")


def suggestion(word: object, allowed: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(word)[:100].lower(), list(allowed), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
