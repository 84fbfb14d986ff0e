"""Progress bars on stderr, for long-running work."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

Advance = Callable[..., None]
"""Updates a bar. It takes the amount done so far, and optionally a note to show beside the bar.

A note that holds a figure must say that the figure is not final, for example by naming its step.
"""

_SHORTEST_PAUSE, _LONGEST_PAUSE = 5.0, 60.0
"""The seconds between two lines of progress. The pause grows as the work goes on."""


@contextlib.contextmanager
def progress_bar(title: str, total: float, show: bool = True) -> Iterator[Advance]:
    """Show a live bar if stderr is a terminal, and otherwise print a line now and then."""
    if not show:
        yield lambda done, note="": None
        return
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    console = Console(stderr=True)
    if not console.is_interactive:
        with _progress_lines(title, total) as advance:
            yield advance
        return
    # In a narrow terminal, the note wraps and the other columns keep their width.
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=10, table_column=Column(no_wrap=True)),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(table_column=Column(no_wrap=True)),
        progress.TextColumn("{task.fields[note]}", markup=False, table_column=Column()),
    )
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda done, note="": bar.update(task, completed=done, note=note)


@contextlib.contextmanager
def _progress_lines(title: str, total: float) -> Iterator[Advance]:
    """Print the progress for a log file or a notebook, in lines that start with `[in progress]`.

    A thread prints the lines, so that they keep coming while one step of the work takes long.
    """
    started, ended, latest = time.monotonic(), threading.Event(), (0.0, "")

    def advance(done: float, note: str = "") -> None:
        nonlocal latest
        latest = done, note

    def print_lines() -> None:
        seconds = 0.0
        while not ended.wait(min(max(seconds / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)):
            seconds, (done, note) = time.monotonic() - started, latest
            share = min(done / total, 1) if total else 1
            line = f"[in progress] {title}: {int(100 * share)}% done after {seconds:.0f} s"
            print(f"{line} ({note})" if note else line, file=sys.stderr, flush=True)

    thread = threading.Thread(target=print_lines, daemon=True)
    thread.start()
    try:
        yield advance
    finally:
        ended.set()
        thread.join()
