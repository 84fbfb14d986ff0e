"""Saying why a call takes long, so that the first use of an env or a solver does not seem to hang.

The messages are logged as warnings, which Python prints on stderr unless the program has set up
logging. They all come from the logger `dicegym.common.waiting`.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

QUIET_SECONDS = 2.0
"""Work that ends within this time is not mentioned."""

logger = logging.getLogger(__name__)


class WaitNotice:
    """A message that is logged once, when some kind of work has taken `QUIET_SECONDS` in all."""

    def __init__(self, message: str) -> None:
        self._message = message
        self._seconds_spent = 0.0
        self._unsaid = threading.Lock()

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Count the time of this block. If the message falls due, log it while the block runs."""
        earlier, started = self._seconds_spent, time.monotonic()
        timer = threading.Timer(QUIET_SECONDS - earlier, self._say)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()  # A thread that is left over would make a later fork unsafe.
            # This is an assignment, so that the time of a nested block does not count twice.
            self._seconds_spent = earlier + time.monotonic() - started
        if self._seconds_spent >= QUIET_SECONDS:  # The timer's thread may not have had its turn.
            self._say()

    def mute(self) -> None:
        """Never log the message in this process."""
        self._unsaid.acquire(blocking=False)

    def _say(self) -> None:
        if self._unsaid.acquire(blocking=False):
            logger.warning(self._message)


COMPILING = WaitNotice(
    "dicegym is compiling its code for this processor, which can take a minute. "
    "Later runs load the result from a cache."
)
