"""The supervisor: a process that starts one worker process for each job, a few at a time.

The supervisor is a new interpreter without a main script. It can therefore spawn workers without
running the user's script again, and fork them without inheriting the state of the user's
threads. This module imports nothing heavy, so a worker starts quickly.

The supervisor reads one pickled `Orders` from its stdin. It then writes pickled messages to its
stdout: an `Ended` for each job, and `None` as a heartbeat. When a write fails, the caller is gone,
and the supervisor kills its workers.

On SIGINT or SIGTERM, the supervisor starts no more jobs, and passes SIGTERM on to its workers.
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
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from dicegym.train.runs.signals import stop_requests

_POLL_SECONDS = 0.1


class Orders(NamedTuple):
    """What the caller asks of the supervisor."""

    jobs: list[bytes]
    """Pickled functions that take no arguments."""
    at_once: int
    start_method: str
    """`fork` or `spawn`."""
    preload: list[str]
    """Modules that every job imports. If workers are forked, they are imported only once."""


class Ended(NamedTuple):
    """The message that a job's worker has ended."""

    job: int
    """The job's index in `Orders.jobs`."""
    result: bytes | None
    """What the job returned, pickled. It is `None` if the worker ended before the job did."""
    exit_code: int | None
    was_stopped: bool
    """Whether the supervisor had received a stop signal by then."""


def ask_to_stop(process: BaseProcess | subprocess.Popen[bytes]) -> None:
    """Ask a process to stop, by sending it SIGTERM.

    On Windows this does nothing: `terminate` would kill the process at once, and Ctrl-C reaches
    every process there anyway.
    """
    if os.name == "posix":
        process.terminate()


def supervise() -> None:
    """Run the supervisor. This is the entry point of its process."""
    caller = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # From here on, what the jobs print goes to stderr.
    orders: Orders = pickle.load(sys.stdin.buffer)

    def send(message: Ended | None) -> None:
        try:
            pickle.dump(message, caller)
            caller.flush()
        except OSError:  # The caller is gone.
            sys.exit(1)

    with stop_requests() as signals:
        multiprocessing.set_start_method(orders.start_method)
        if orders.start_method == "fork":
            for module in orders.preload:
                importlib.import_module(module)
        _run_jobs(orders, signals, send)
        sys.exit(128 + signals[0] if signals else 0)


def _run_jobs(orders: Orders, signals: list[int], send: Callable[[Ended | None], None]) -> None:
    waiting = list(reversed(range(len(orders.jobs))))
    running: dict[int, _Worker] = {}
    try:
        while running or (waiting and not signals):
            send(None)
            while waiting and not signals and len(running) < orders.at_once:
                job = waiting.pop()
                running[job] = _Worker(orders.jobs[job])
            wait([worker.connection for worker in running.values()], _POLL_SECONDS)
            for job, worker in list(running.items()):
                if worker.has_ended():
                    result = running.pop(job).result()
                    send(Ended(job, result, worker.process.exitcode, bool(signals)))
                elif signals:
                    worker.stop()
    finally:
        for worker in running.values():
            worker.process.kill()
            worker.process.join()


class _Worker:
    """The supervisor's handle on a worker, which sends two messages: "ready", and its result."""

    def __init__(self, job: bytes) -> None:
        self._is_ready = self._was_asked_to_stop = False
        self.connection, workers_end = multiprocessing.Pipe(duplex=False)
        self.process = multiprocessing.Process(target=_work, args=(job, workers_end))
        with workers_end:
            self.process.start()

    def has_ended(self) -> bool:
        # A process that the job has started may hold the pipe open after the worker has crashed.
        has_exited = not self.process.is_alive()
        if not self._is_ready:
            self._is_ready = self._receive() is not None
        return has_exited or (self._is_ready and bool(wait([self.connection], 0)))

    def stop(self) -> None:
        """Ask the worker to stop, unless it has been asked already or is not ready yet.

        A forked worker would miss a signal that came before it was ready.
        """
        if self._is_ready and not self._was_asked_to_stop:
            self._was_asked_to_stop = True
            ask_to_stop(self.process)

    def result(self) -> bytes | None:
        with self.connection:
            result = self._receive()
        self.process.join()
        return result

    def _receive(self) -> bytes | None:
        with contextlib.suppress(EOFError, OSError):
            if self.connection.poll():
                return self.connection.recv_bytes()
        return None


def _work(job: bytes, supervisor: Connection) -> None:
    """Do a job. This is the entry point of a worker's process."""
    # A job installs its own handlers while it has work to save. At other times a signal ends it.
    with contextlib.suppress(KeyboardInterrupt):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=_exit_with_supervisor, daemon=True).start()
        supervisor.send_bytes(b"ready")
        result = pickle.loads(job)()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        supervisor.send_bytes(pickle.dumps(result))


def _exit_with_supervisor() -> None:
    """End this worker if the supervisor is killed. Otherwise it would keep its folder locked."""
    supervisor = multiprocessing.parent_process()
    assert supervisor
    supervisor.join()
    os._exit(1)
