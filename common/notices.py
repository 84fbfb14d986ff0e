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
    """A notice about a result, such as a run that a report leaves out, or a doubt about a wrapper.

    Results keep these messages in their `warnings`, whatever the warning filters say. What is
    known to make a result wrong raises `InputError` instead.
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
    """Yield a list that gets each distinct message of `warn`, whatever the warning filters say."""
    collected: list[str] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)


def keeps_warnings(function: _Function) -> _Function:
    """Decorate a function so that its result's list `warnings` gets the call's warnings."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with collecting() as collected:
            result = function(*args, **kwargs)
        result.warnings.extend(collected)
        return result

    return cast(_Function, call)
