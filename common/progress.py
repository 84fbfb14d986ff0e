"""Progress bars on stderr, for long-running work."""

import contextlib
import time
from collections.abc import Callable, Iterator

Advance = Callable[..., None]
"""Updates a bar. It takes the amount done so far, and optionally a note to show beside the bar."""

_LOG_SECONDS = 10.0


@contextlib.contextmanager
def progress_bar(title: str, total: float, show: bool = True) -> Iterator[Advance]:
    """Show a live bar if stderr is a terminal, and otherwise print a line now and then."""
    if not show:
        yield lambda done, note="": None
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
    )
    logged = time.monotonic()
    with progress.Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=total, note="")

        def advance(done: float, note: str = "") -> None:
            nonlocal logged
            bar.update(task, completed=done, note=note)
            if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                console.out(f"{title}: {min(done / total, 1):.0%} {note}", highlight=False)

        yield advance
