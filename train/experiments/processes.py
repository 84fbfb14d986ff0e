"""Runs on this machine's cores: a process for each, so that even a crash takes no other with it."""

import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from dicegym.common.parallel import core_count
from dicegym.train.runs.config import Config
from .attempt import Failure, Outcomes, attempt

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.1
_SIGNAL_SECONDS = 0.5  # For a signal that is sent to many processes to have reached them all.
_NO_FORK_SERVER = 255  # The exit code of a live process, once a signal has ended its fork server.
_STARTING = threading.Lock()


class _Caller(NamedTuple):
    """What a worker takes over. A fork server lives on, and has them as they were at its start."""

    path: list[str]
    environ: dict[str, str]
    script: bytes


def locally(runs: dict[Path, Config], script: bytes, jobs: int | None) -> Outcomes:
    """After SIGINT or SIGTERM, the runs under way save and stop, and then this raises."""
    most_threads = max((config.threads for config in runs.values()), default=1)
    at_once = jobs or max(core_count() // most_threads, 1)
    with _STARTING:
        caller = _Caller([str(entry) for entry in sys.path], dict(os.environ), script)
    waiting = list(reversed(runs.items()))
    running: list[_Worker] = []
    with deferring_signals() as signals:
        try:
            while running or (waiting and not signals):
                while waiting and not signals and len(running) < at_once:
                    running.append(_Worker(*waiting.pop(), caller))
                wait([worker.connection for worker in running], _POLL_SECONDS)
                for worker in list(running):
                    if worker.has_ended():
                        running.remove(worker)
                        failure = worker.outcome()
                        if failure and _tells_of_ctrl_c(failure):
                            signals.append(signal.SIGINT)
                        if not (failure and signals):  # To be stopped is not to fail.
                            yield worker.folder, failure
                    elif signals:
                        worker.stop()
        finally:
            for worker in running:
                worker.connection.close()


def _tells_of_ctrl_c(failure: Failure) -> bool:
    """Only the main thread gets signals. Another learns of Ctrl-C from the runs that it stops."""
    is_main = threading.current_thread() is threading.main_thread()
    return not is_main and failure.message == KeyboardInterrupt.__name__


@contextlib.contextmanager
def deferring_signals() -> Iterator[list[int]]:
    """Yields the signals so far, and raises for the first at the end. A second Ctrl-C, at once."""
    signals: list[int] = []

    def note(number: int, _: Any) -> None:
        if signals and number == signal.SIGINT:
            raise KeyboardInterrupt
        signals.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in _STOP_SIGNALS if is_main}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if signals:
            raise KeyboardInterrupt if signals[0] == signal.SIGINT else SystemExit(128 + signals[0])


@contextlib.contextmanager
def _starting(caller: _Caller) -> Iterator[None]:
    """While a process starts, `__main__` has no file, or multiprocessing would run that again.

    And a new fork server gets the caller's path, so that it loads the caller's dicegym.
    """
    with _STARTING:
        main, python_path = sys.modules["__main__"], os.environ.get("PYTHONPATH")
        stand_in = ModuleType("__main__")
        vars(stand_in).update(vars(main), __file__=None, __spec__=None)
        sys.modules["__main__"] = stand_in
        os.environ["PYTHONPATH"] = os.pathsep.join(caller.path)
        try:
            yield
        finally:
            sys.modules["__main__"] = main
            del os.environ["PYTHONPATH"]
            if python_path is not None:
                os.environ["PYTHONPATH"] = python_path


class _Worker:
    def __init__(self, folder: Path, config: Config, caller: _Caller) -> None:
        forks = "forkserver" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")
        context.set_forkserver_preload([__name__, "torch._dynamo"])  # Optimisers import the second.
        self.folder, self._stopped = folder, False
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(config, folder, caller, theirs))
        with theirs, _starting(caller):
            self._process.start()

    def has_ended(self) -> bool:
        try:
            return self.connection.poll() or self._process.exitcode not in (None, _NO_FORK_SERVER)
        except OSError:  # On Windows, the pipe of a process that has died is broken.
            return True

    def stop(self) -> None:
        if not self._stopped:
            self._stopped = True
            with contextlib.suppress(OSError):  # It has just ended.
                self.connection.send("stop")

    def outcome(self) -> Failure | None:
        with self.connection:
            try:
                if self.connection.poll():
                    failure: Failure | None = self.connection.recv()
                    return failure
            except (EOFError, OSError):
                pass
            finally:
                self._process.join()
        message = f"the run's process ended abruptly, with exit code {self._process.exitcode}"
        return Failure(message, message + "\n")


def _work(config: Config, folder: Path, caller: _Caller, parent: Connection) -> None:
    sys.path[:] = caller.path
    os.environ.clear()
    os.environ.update(caller.environ)
    try:
        _obey(parent)
        failure = attempt(config, folder, caller.script)
    except (KeyboardInterrupt, SystemExit) as error:
        failure = Failure.of(error)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent.send(failure)


def _obey(parent: Connection) -> None:
    """Stop as for Ctrl-C when the parent says so, and at once when it is gone.

    Terminals and schedulers signal every process, and a second signal would end the run before
    it has saved. So the parent's word counts only if no signal came, whoever's handler took it.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pair = socket.socketpair()
    pair[1].setblocking(False)
    signal.set_wakeup_fd(pair[1].fileno(), warn_on_full_buffer=False)

    def listen() -> None:
        with contextlib.suppress(EOFError, OSError):
            parent.recv()
            time.sleep(_SIGNAL_SECONDS)
            received = pair[0].recv(2**16) if wait(pair[:1], 0) else b""
            if not any(number in received for number in _STOP_SIGNALS):
                _interrupt()
            parent.recv()
        os._exit(1)  # Or a benchmark that was killed would leave runs that hold their folders.

    threading.Thread(target=listen, daemon=True).start()


def _interrupt() -> None:
    """Stop this process's run as Ctrl-C would."""
    if hasattr(signal, "pthread_kill"):  # Unlike the other, it also wakes a run that is waiting.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        signal.raise_signal(signal.SIGINT)
