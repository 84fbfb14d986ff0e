"""Training runs on this machine, each in a process of its own, so that a crash ends only one run.

This module is the caller's side. `supervisor.py` describes the processes and their messages.
"""

import contextlib
import functools
import multiprocessing
import pickle
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import IO

from dicegym.common.compiled.parallel import core_count
from dicegym.common.waiting import COMPILING
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.runs.signals import STOP_SIGNALS, exception_for, stop_requests
from .attempt import Failure, Outcomes, attempt
from .supervisor import Ended, Orders, ask_to_stop, supervise

_START_SUPERVISOR = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    f"from {supervise.__module__} import supervise; supervise()"
)
# Every run imports `torch._dynamo` when it creates its optimizer.
_PRELOAD = [__name__, "torch._dynamo"]


def default_jobs(configs: Collection[ResolvedConfig]) -> int:
    """Count how many of these runs fit on this machine's cores at once."""
    return max(core_count() // max(config.threads for config in configs), 1)


def locally(runs: Mapping[Path, ResolvedConfig], script: bytes, jobs: int | None) -> Outcomes:
    """Train the runs on this machine, `jobs` at a time, and yield each outcome.

    `script` is the result of `pack_script`. After SIGINT or SIGTERM, the runs in progress save and
    stop, and then this function raises `KeyboardInterrupt` or `SystemExit`.
    """
    if not runs:
        return
    folders = list(runs)
    orders = Orders(
        jobs=[pickle.dumps(functools.partial(_job, runs[f], f, script)) for f in folders],
        at_once=jobs or default_jobs(runs.values()),
        start_method=_start_method(),
        preload=_PRELOAD,
    )
    command = [sys.executable, "-c", _START_SUPERVISOR, *map(str, sys.path)]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor,
        stop_requests(lambda _: ask_to_stop(supervisor)),
    ):
        assert supervisor.stdin and supervisor.stdout
        # If the supervisor has ended already, its exit code will tell why. The error is a
        # `BrokenPipeError`, except on Windows.
        with contextlib.suppress(OSError), supervisor.stdin:
            pickle.dump(orders, supervisor.stdin)
        for ended in _messages(supervisor.stdout):
            failure = _failure_of(ended)
            if not (failure and ended.was_stopped):  # A run that was stopped has not failed.
                yield folders[ended.job], failure
        exit_code = supervisor.wait()
    # A caller outside the main thread receives no signals. It learns of them from the exit code.
    for number in STOP_SIGNALS:
        if exit_code in (-number, 128 + number):
            raise exception_for(number)
    if exit_code:
        raise RuntimeError(f"the process that starts the runs ended with exit code {exit_code}")


def _start_method() -> str:
    """Return the start method that the calling program has set, or else the platform's default.

    `forkserver` is replaced by `fork`, so that the supervisor forks the workers itself. Python's
    fork server would be killed by a cluster scheduler's SIGTERM, and the runs would then seem to
    have ended before they had saved.
    """
    default = multiprocessing.get_all_start_methods()[0]
    method = multiprocessing.get_start_method(allow_none=True) or default
    return "fork" if method == "forkserver" else method


def _messages(pipe: IO[bytes]) -> Iterator[Ended]:
    """Yield the supervisor's messages, without its heartbeats, until it closes the pipe."""
    with contextlib.suppress(EOFError):
        while True:
            if message := pickle.load(pipe):
                yield message


def _failure_of(ended: Ended) -> Failure | None:
    if ended.result is None:
        message = f"the run's process ended abruptly, with exit code {ended.exit_code}"
        return Failure(message, message + "\n")
    failure: Failure | None = pickle.loads(ended.result)
    return failure


def _job(config: ResolvedConfig, folder: Path, script: bytes) -> Failure | None:
    """Attempt a run in a worker. If the user's code calls `sys.exit`, the run has failed."""
    COMPILING.mute()  # Otherwise every worker would repeat the message.
    try:
        return attempt(config, folder, script)
    except (KeyboardInterrupt, SystemExit) as error:
        return Failure.of(error)
