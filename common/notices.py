"""Warnings that results keep, so that a number is never passed on without its caveat."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())


class ResultWarning(UserWarning):
    """Something may make a result other than the user expects, and the work goes on."""


def warn(message: str) -> None:
    """Warn, and add the message to the output of the work under way."""
    for collected in _collectors.get():
        if message not in collected:
            collected.append(message)
    warnings.warn(message, ResultWarning, stacklevel=2)


@contextlib.contextmanager
def collecting() -> Iterator[list[str]]:
    """Yields a list that gets each distinct message of `warn`, whatever the warning filters say."""
    collected: list[str] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)
