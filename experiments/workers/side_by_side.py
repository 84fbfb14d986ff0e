"""Training several runs at once, as `dicegym train` does with several configs."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dicegym.common.compiled.parallel import core_count, thread_count
from dicegym.common.errors import InputError, located
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import Advance, progress_bar
from dicegym.train.compiled.actor_critic import MOST_THREADS
from dicegym.train.config.algorithms import find_algorithm, learns_all_seats
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.runs.run_folder import RunFolder
from dicegym.train.runs.runner import check_config, run_config
from .processes import default_jobs, locally

_POLL_SECONDS = 1.0


def run_side_by_side(
    runs: dict[Path, ResolvedConfig], resume: bool, jobs: int | None
) -> list[dict[str, Any]]:
    """Train the runs, `jobs` at a time, and return each run's result as `run` returns it.

    By default, as many runs train at once as this machine has cores for.
    """
    jobs = min(jobs or default_jobs(runs.values()), len(runs))
    runs = {out: _with_threads(config, core_count() // jobs) for out, config in runs.items()}
    with collecting() as shown:
        if len(runs) > 1:  # Check all before any starts.
            for out, config in runs.items():
                with located(out):
                    check_config(config)
                RunFolder(out).check_free(config, resume)
    if jobs == 1:
        return [run_config(config, out, resume, progress=True) for out, config in runs.items()]
    with (
        progress_bar(f"train {len(runs)} runs", len(runs)) as advance,
        _showing_progress(runs, advance),
        contextlib.closing(locally(runs, b"", jobs)) as outcomes,
    ):
        failures = {out: failure for out, failure in outcomes if failure}
    for out in runs:
        for message in [] if out in failures else RunFolder(out).record().warnings:
            if message not in shown:
                warn(f"{out}: {message}")
    if not all(failure.mistake for failure in failures.values()):
        raise RuntimeError("".join(f"\n{out}: {each.traceback}" for out, each in failures.items()))
    if failures:
        raise InputError("\n".join(f"{out}: {each.mistake}" for out, each in failures.items()))
    return [RunFolder(out).result() for out in runs]


def _with_threads(config: ResolvedConfig, cores: int) -> ResolvedConfig:
    """Give the spare cores to `IPPO` and its subclasses. Other algorithms gain little from them."""
    if config.threads_given or not learns_all_seats(find_algorithm(config.algorithm)):
        return config
    return config.model_copy(update={"threads": min(max(cores, 1), thread_count(), MOST_THREADS)})


@contextlib.contextmanager
def _showing_progress(runs: dict[Path, ResolvedConfig], advance: Advance) -> Iterator[None]:
    """Show the runs' progress as of their last evaluations."""
    ended = threading.Event()

    def follow() -> None:
        while not ended.wait(_POLL_SECONDS):
            with contextlib.suppress(OSError):  # On Windows, a run may be replacing its file.
                done = {
                    out.name: min((RunFolder(out).record().steps or 0) / config.steps, 1)
                    for out, config in runs.items()
                }
                note = ", ".join(f"{name} {share:.0%} done" for name, share in done.items())
                advance(sum(done.values()), note)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
