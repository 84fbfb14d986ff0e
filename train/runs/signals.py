"""Stopping cleanly on Ctrl-C, or on SIGTERM as a cluster's scheduler sends it."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def exception_for(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


@contextlib.contextmanager
def stop_requests(on_first: Callable[[int], None] | None = None) -> Iterator[list[int]]:
    """Delay stop signals until the end of the block, and then raise the first one's exception.

    The block gets the list of the signals received so far, and `on_first` is called with the first
    signal. Later signals change nothing, since a terminal, a scheduler and a parent process may
    each send one. Only a second Ctrl-C raises at once.
    """
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        if on_first and len(received) == 1:
            on_first(number)

    # Only the main thread can set signal handlers.
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in STOP_SIGNALS if is_main}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if received:
        raise exception_for(received[0])
