"""Running a suite, on this machine's cores or on a Ray cluster."""

import multiprocessing
import os
import threading
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from dicegym.common.files import is_unused
from dicegym.common.parallel import core_count
from dicegym.common.progress import progress_bar
from dicegym.train.runs.config import Config
from dicegym.train.runs.folder_lock import locked
from dicegym.train.runs.run_folder import RunFolder
from dicegym.train.runs.runner import run
from dicegym.train.runs.task import Task
from .ray_cluster import Outcomes, on_ray
from .suite import load_suite


def benchmark(
    suite: str | os.PathLike[str], out: Path, ray: bool, progress: bool
) -> dict[str, Any]:
    """Run what `out` does not hold yet. A run that fails is listed, and the others go on."""
    runs = {out / folder: config for folder, config in load_suite(suite).items()}
    failed = {}
    with locked(out), progress_bar("benchmark", len(runs), progress) as advance:
        pending = _not_done(runs)
        done = len(runs) - len(pending)
        advance(done)
        for folder, error in _run_all(pending, ray):
            if error is not None:
                failed[str(folder)] = traceback.format_exception_only(error)[-1].strip()
            done += 1
            advance(done, f"{len(failed)} failed" if failed else "")
    finished = len(runs) - len(failed)
    return {"out": str(out), "finished": finished, "ran": len(pending), "failed": failed}


def _not_done(runs: dict[Path, Config]) -> dict[Path, Config]:
    """A finished run of another config raises: the suite has changed since."""
    pending = {path: config for path, config in runs.items() if not RunFolder(path).is_finished()}
    for path in runs.keys() - pending.keys():
        RunFolder(path).check_same(Task(runs[path]).config)
    return pending


def _run_all(runs: dict[Path, Config], ray: bool) -> Outcomes:
    """A run that was begun is finished here, where its checkpoints are."""
    remote = {folder: config for folder, config in runs.items() if ray and is_unused(folder)}
    if remote:
        yield from on_ray(remote, _run_quietly)
    yield from _locally({folder: runs[folder] for folder in runs if folder not in remote})


def _run_quietly(config: Config, folder: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is illegal")  # Runs report their illegal rate.
        run(config, folder, resume=True)


def _end_with_the_parent() -> None:
    """Or a benchmark that was killed would leave runs behind that hold their folders."""

    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _locally(runs: dict[Path, Config]) -> Outcomes:
    """A process for each run, so that even a crash takes no other with it."""
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if forks else "spawn")
    context.set_forkserver_preload([__name__, "torch._dynamo"])  # Optimisers import the second.

    def in_a_process(folder: Path) -> None:
        with ProcessPoolExecutor(1, context, _end_with_the_parent) as process:
            process.submit(_run_quietly, runs[folder], folder).result()

    most_threads = max((config.threads for config in runs.values()), default=1)
    threads = ThreadPoolExecutor(max(core_count() // most_threads, 1))
    try:
        futures = {threads.submit(in_a_process, folder): folder for folder in runs}
        for future in as_completed(futures):
            yield futures[future], future.exception()
    finally:
        threads.shutdown(cancel_futures=True)
