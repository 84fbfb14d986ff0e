"""Running kernels on several threads at once.

`concurrent.futures` does not suit this job. A Ctrl-C can leave the locks of its pool held, and the
pool refuses all work once the main thread has ended.
"""

import contextlib
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar

from .jit import Array

_Result = TypeVar("_Result")
ParallelMap: TypeAlias = Callable[..., list[Any]]
"""The type of a function `parallel_map(kernel, items, *arguments)`.

It divides `items` among the threads, and each thread calls `kernel(its_items, *arguments)`.
"""

_MOST_THREADS = 16
_SMALLEST_SLICE = 512  # Stepping fewer games takes less time than waking a thread.


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """Return how many threads a process should use: one for each core, up to `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(core_count(), _MOST_THREADS, (limit.isdecimal() and int(limit)) or _MOST_THREADS)


class _Task(Generic[_Result]):
    """One call that a worker thread makes."""

    def __init__(self, call: Callable[[], _Result]) -> None:
        self._call = call
        self.result: _Result
        self.error: BaseException | None = None
        self.finished = False
        self._running = threading.Lock()
        self._running.acquire()

    def run(self) -> None:
        try:
            self.result = self._call()
        except BaseException as error:
            self.error = error
        # Release the call's arrays, so that `Recycler` can reuse them as soon as the caller
        # continues.
        del self._call
        self.finished = True
        self._running.release()

    def wait(self) -> None:
        """Block until the call has ended. After an interrupt, this may be called again."""
        if not self.finished:
            self._running.acquire()


@cache
def _worker_queue(process_id: int, workers: int) -> SimpleQueue[Callable[[], None]]:
    """Start worker threads, and return the queue of calls that they serve.

    A forked process does not inherit threads, so the process id is part of the cache's key.
    """
    queue: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            queue.get()()

    for _ in range(workers):
        threading.Thread(target=serve, name="dicegym", daemon=True).start()
    return queue


def run_together(calls: Sequence[Callable[[], _Result]], threads: int) -> list[_Result]:
    """Make the first call on this thread and the others on `threads - 1` worker threads.

    Returns the calls' results. When this function returns or raises, no call is still running.

    If the first call is a `functools.partial` of a kernel that is already compiled, an interrupt
    such as Ctrl-C lets either all of the calls run to their end, or none of them start.
    """
    if len(calls) == 1:
        return [calls[0]()]
    queue = _worker_queue(os.getpid(), threads - 1)
    tasks = [_Task(call) for call in calls[1:]]
    launches: list[Callable[[], object]] = [partial(queue.put, task.run) for task in tasks]
    launches.append(calls[0])
    launched: list[Any] = []
    try:
        # Python handles signals only between bytecodes, and this line runs entirely in C.
        launched.extend(map(operator.call, launches))
        for task in tasks:
            task.wait()
    except BaseException:
        while launched and not all(task.finished for task in tasks):
            with contextlib.suppress(KeyboardInterrupt):  # The first interrupt is raised below.
                for task in tasks:
                    task.wait()
        raise
    for task in tasks:
        if task.error:
            raise task.error
    return [launched[-1], *(task.result for task in tasks)]


def slices_for_threads(items: Array, threads: int) -> list[Array]:
    """Cut `items` into at most `threads` slices, and into fewer if the slices would be short."""
    size = max(-(-len(items) // threads), _SMALLEST_SLICE)
    return [items[start : start + size] for start in range(0, len(items) or 1, size)]


@contextlib.contextmanager
def all_cores(threads: int | None = None) -> Iterator[ParallelMap]:
    """Yield a `ParallelMap` that deals the items out to `threads` threads, or to all cores."""
    count = threads or thread_count()

    def parallel_map(
        function: Callable[..., _Result], items: Array, *arguments: object
    ) -> list[_Result]:
        shares = (items[first::count].copy() for first in range(count))
        return run_together([partial(function, share, *arguments) for share in shares], count)

    yield parallel_map
