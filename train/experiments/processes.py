"""Runs on this machine's cores: a process for each, so that even a crash takes no other with it.

The caller starts one supervisor, which imports torch once and forks the runs. The supervisor is a
new interpreter, so the caller's script is not run again, and its threads are not forked. It gets
the runs on its stdin, and sends their outcomes back on its stdout.

To stop the runs, send the supervisor SIGINT or SIGTERM: each run then saves. If its stdin closes,
the caller is gone, and all end at once.
"""

import contextlib
import importlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import IO, Any

from dicegym.common.parallel import core_count
from dicegym.train.runs.config import Config
from dicegym.train.runs.signals import STOP_SIGNALS, exception_for, stop_requests
from .attempt import Failure, Outcomes, attempt

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import supervise; supervise()"
_POLL_SECONDS = 0.1


def default_jobs(configs: Collection[Config]) -> int:
    """Count the runs that fill this machine's cores."""
    return max(core_count() // max(config.threads for config in configs), 1)


def locally(runs: dict[Path, Config], script: bytes, jobs: int | None) -> Outcomes:
    """Train the runs. After SIGINT or SIGTERM, those under way save and stop, and this raises."""
    if not runs:
        return
    command = [sys.executable, "-c", _START, *map(str, sys.path)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor,
        stop_requests(lambda _: _ask_to_stop(supervisor)),
    ):
        assert supervisor.stdin and supervisor.stdout
        with contextlib.suppress(BrokenPipeError):  # Its exit code tells why it has ended.
            _send((runs, script, jobs or default_jobs(runs.values())), supervisor.stdin)
        while supervisor.stdout.peek():  # type: ignore[attr-defined]
            yield pickle.load(supervisor.stdout)
        code = supervisor.wait()
    # A caller outside the main thread gets no signals, and learns of them in this way.
    for number in STOP_SIGNALS:
        if code in (-number, 128 + number):
            raise exception_for(number)
    if code:
        raise RuntimeError(f"the process that starts the runs ended with exit code {code}")


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _ask_to_stop(process: Any) -> None:
    """Send SIGTERM. On Windows that would kill, but there Ctrl-C reaches every process anyway."""
    if os.name == "posix":
        process.terminate()


def _exit_after(blocking_call: Callable[[], object]) -> None:
    """End this process with its parent, or a killed benchmark's runs would hold their folders."""

    def wait_and_exit() -> None:
        blocking_call()
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def supervise() -> None:
    """Run the supervisor's process."""
    outcomes = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What the runs print goes to stderr.
    runs, script, jobs = pickle.load(sys.stdin.buffer)
    _exit_after(lambda: os.read(0, 1))
    importlib.import_module("torch._dynamo")  # Every run's optimizer would import it.
    waiting = list(reversed(runs.items()))
    running: list[_Worker] = []
    with stop_requests() as signals:
        while running or (waiting and not signals):
            while waiting and not signals and len(running) < jobs:
                folder, config = waiting.pop()
                running.append(_Worker(folder, config, script))
            wait([worker.connection for worker in running], _POLL_SECONDS)
            for worker in list(running):
                if worker.has_ended():
                    running.remove(worker)
                    failure = worker.outcome()
                    if not (failure and signals):  # A run that is stopped has not failed.
                        _send((worker.folder, failure), outcomes)
                elif signals:
                    worker.stop()
        if signals:
            sys.exit(128 + signals[0])


class _Worker:
    def __init__(self, folder: Path, config: Config, script: bytes) -> None:
        context: Any = multiprocessing.get_context("fork" if os.name == "posix" else "spawn")
        self.folder, self._stopped = folder, False
        self.connection, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=_work, args=(config, folder, script, theirs))
        with theirs:
            self._process.start()

    def has_ended(self) -> bool:
        # A process that the run has started may hold the pipe open after the run has crashed.
        return bool(wait([self.connection], 0)) or not self._process.is_alive()

    def stop(self) -> None:
        if not self._stopped:
            self._stopped = True
            _ask_to_stop(self._process)

    def outcome(self) -> Failure | None:
        try:
            with self.connection, contextlib.suppress(EOFError, OSError):
                if self.connection.poll():
                    failure: Failure | None = self.connection.recv()
                    return failure
        finally:
            self._process.join()
        message = f"the run's process ended abruptly, with exit code {self._process.exitcode}"
        return Failure(message, message + "\n")


def _work(config: Config, folder: Path, script: bytes, supervisor: Connection) -> None:
    try:
        # Outside training itself there is nothing to save, so a signal may end the run at once.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        parent: Any = multiprocessing.parent_process()
        _exit_after(parent.join)
        failure = attempt(config, folder, script)
    except (KeyboardInterrupt, SystemExit) as error:
        failure = Failure.of(error)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    supervisor.send(failure)
