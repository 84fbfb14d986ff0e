"""Running a kernel on all cores."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from .jit import Array

_MOST_THREADS = 16
_SMALLEST_SLICE = 512  # For fewer games, waking a thread takes longer than they do.


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """How many threads one process should compute on: a core each, up to `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(core_count(), _MOST_THREADS, (limit.isdecimal() and int(limit)) or _MOST_THREADS)


@cache
def _helpers(process: int, count: int) -> ThreadPoolExecutor:
    """A forked process does not inherit threads, so each process has its own."""
    return ThreadPoolExecutor(count, thread_name_prefix="dicegym")


def in_slices(work: Callable[[int, Array], None], items: Array, threads: int) -> None:
    """Call `work(thread, slice)` for each thread's slice of `items`, the first on this thread."""
    size = max(-(-len(items) // threads), _SMALLEST_SLICE)
    pool = _helpers(os.getpid(), max(threads - 1, 1))
    starts = enumerate(range(size, len(items), size), 1)
    others = [pool.submit(work, thread, items[start : start + size]) for thread, start in starts]
    try:
        work(0, items[:size])
    finally:
        for other in others:
            other.result()


@contextlib.contextmanager
def all_cores(threads: int | None = None) -> Iterator[Callable[..., list[Any]]]:
    """Yields `parallel_map(kernel, items, *arguments)`, which splits `items` among threads."""
    threads = threads or thread_count()

    def parallel_map(function: Callable[..., Any], items: Array, *arguments: Any) -> list[Any]:
        shares: Iterable[Array] = (items[first::threads].copy() for first in range(threads))
        return list(pool.map(lambda share: function(share, *arguments), shares))

    with ThreadPoolExecutor(threads) as pool:
        yield parallel_map
