"""The errors that users can fix themselves."""

import contextlib
import difflib
import reprlib
from collections.abc import Iterable, Iterator
from typing import Self


class InputError(ValueError):
    """An argument, a config or a file is wrong. The message names the cause."""

    advice = ""

    def with_advice(self, advice: str) -> Self:
        """End the message with advice on what to do. A later call replaces the advice."""
        self.advice = advice
        return self

    def __str__(self) -> str:
        return ". ".join(filter(None, [super().__str__(), self.advice]))


class FitError(InputError):
    """An agent was made for other rules or observations. `transfer=True` would let it play."""


class NotConvergedError(InputError):
    """An iterative solver stopped before it reached the requested accuracy."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def invalid_value(name: str, value: object, allowed: str) -> InputError:
    return InputError(f"{name} must be {allowed}, not {reprlib.repr(value)}")


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix any `InputError` raised in the block with `place`, such as a file name or a key."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error.args[0]}",)
        raise


def suggestion(word: object, allowed: Iterable[str], similarity: float = 0.6) -> str:
    """Return a "did you mean" hint for a message, or "" if no allowed word is similar enough."""
    close = difflib.get_close_matches(str(word)[:100].lower(), list(allowed), 1, similarity)
    return f" (did you mean {close[0]!r}?)" if close else ""
