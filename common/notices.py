"""Warnings that are also stored in results, so that a number always comes with its caveats."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())


class ResultWarning(UserWarning):
    """A caveat about a result, for example that a report has left out a run.

    Results keep these messages in their `warnings`, whatever the warning filters say. A problem
    that is known to make a result wrong raises `InputError` instead.
    """


def note(message: str) -> None:
    """Add the message to the `warnings` of the results being computed, without showing it."""
    for collected in _collectors.get():
        if message not in collected:
            collected.append(message)


def warn(message: str) -> None:
    """Issue a `ResultWarning`, and also add the message to the results being computed."""
    note(message)
    warnings.warn(message, ResultWarning, stacklevel=2)


@contextlib.contextmanager
def collecting() -> Iterator[list[str]]:
    """Yield a list that collects each distinct message passed to `warn` or `note` in the block.

    The warning filters have no effect on this list.
    """
    collected: list[str] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)


def keeps_warnings(function: _Function) -> _Function:
    """Decorate a function so that the warnings of each call are added to `result.warnings`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with collecting() as collected:
            result = function(*args, **kwargs)
        result.warnings.extend(collected)
        return result

    return cast(_Function, call)
