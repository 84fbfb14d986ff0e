"""Ctrl-C, and SIGTERM as a cluster's scheduler sends it."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def on_first_signal(handle: Callable[[BaseException], None]) -> Iterator[None]:
    """`handle` gets the exception that should end the run. A second Ctrl-C ends it at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def first(number: int, _: Any) -> None:
        if number == signal.SIGINT:  # A scheduler and a parent process may both send SIGTERM.
            signal.signal(number, before[signal.SIGINT])
        handle(KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number))

    before = {number: signal.signal(number, first) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
