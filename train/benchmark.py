"""Running a suite, on this machine's cores or on a Ray cluster."""

import multiprocessing
import os
import shutil
import tempfile
import traceback
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from ..agents.tables import core_count
from ..envs.checks import require
from ..envs.progress import progress_bar
from .config import Config
from .run_folder import RunFolder
from .runner import check_config, run
from .suite import load_suite

Outcomes = Iterator[tuple[Path, BaseException | None]]
_RETRIES = 5  # Of a run whose Ray worker died.


def benchmark(
    suite: str | os.PathLike[str], out: Path, ray: bool, progress: bool
) -> dict[str, Any]:
    """Run what `out` does not hold yet. A run that fails is listed, and the others go on."""
    runs = {out / folder: config for folder, config in load_suite(suite).items()}
    failed = {}
    pending = {folder: config for folder, config in runs.items() if not _is_done(folder, config)}
    with progress_bar("benchmark", len(runs), progress) as advance:
        done = len(runs) - len(pending)
        advance(done)
        for folder, error in (_on_ray if ray else _locally)(pending) if pending else ():
            if error is not None:
                failed[str(folder)] = traceback.format_exception_only(error)[-1].strip()
            done += 1
            advance(done, f"{len(failed)} failed" if failed else "")
    finished = len(runs) - len(failed)
    return {"out": str(out), "finished": finished, "ran": len(pending), "failed": failed}


def _is_done(path: Path, config: Config) -> bool:
    """A finished run of another config raises: the suite has changed since."""
    finished = RunFolder(path).summary().get("status") == "finished"
    if finished:
        RunFolder(path).check_same(check_config(config))
    return finished


def _run_quietly(config: Config, folder: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is illegal")  # Runs report their illegal rate.
        run(config, folder, resume=True)


def _locally(runs: dict[Path, Config]) -> Outcomes:
    """A process for each run, so that even a crash takes no other with it."""
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if forks else "spawn")
    context.set_forkserver_preload([__name__, "torch._dynamo"])  # Optimisers import the second.

    def in_a_process(folder: Path) -> None:
        with ProcessPoolExecutor(1, context) as process:
            process.submit(_run_quietly, runs[folder], folder).result()

    threads = ThreadPoolExecutor(core_count())
    try:
        futures = {threads.submit(in_a_process, folder): folder for folder in runs}
        for future in as_completed(futures):
            yield futures[future], future.exception()
    finally:
        threads.shutdown(cancel_futures=True)


def _run_and_pack(config: Config) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as name:
        _run_quietly(config, Path(name))
        files = (path for path in Path(name).rglob("*") if path.is_file())
        return {path.relative_to(name).as_posix(): path.read_bytes() for path in files}


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    draft = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    for name, contents in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_bytes(contents)
    draft.rename(folder)


def _on_ray(runs: dict[Path, Config]) -> Outcomes:
    """Workers send each finished folder back whole, so they need no shared file system."""
    ray = require("ray", "ray")
    ray.init(address=os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False)
    try:
        remote = ray.remote(max_retries=_RETRIES)(_run_and_pack)
        begun = {
            folder: config for folder, config in runs.items() if not RunFolder(folder).is_unused()
        }
        pending = {
            remote.options(num_cpus=config.threads).remote(config): folder
            for folder, config in runs.items()
            if folder not in begun
        }
        if begun:  # Their checkpoints are on this machine.
            yield from _locally(begun)
        while pending:
            (ready,), _ = ray.wait(list(pending))
            folder = pending.pop(ready)
            try:
                _unpack(ray.get(ready), folder)
                yield folder, None
            except ray.exceptions.RayError as error:
                yield folder, getattr(error, "cause", error)
    finally:
        ray.shutdown()
