"""Running a suite, on this machine's cores or on a Ray cluster."""

import contextlib
import json
import logging
import os
from pathlib import Path
from typing import Any

from dicegym.common.errors import InputError
from dicegym.common.files import read_json, write_bytes, write_text
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import progress_bar
from dicegym.train.runs.config import Config
from dicegym.train.runs.folder_lock import locked
from dicegym.train.runs.run_folder import RunFolder
from dicegym.train.runs.task import Task
from .attempt import ERROR_FILE, Failure, Outcomes, holds_work
from .processes import locally
from .ray_cluster import on_ray
from .suite import load_suite

FORMAT = 1


def benchmark(
    suite: str | os.PathLike[str], out: Path, ray: bool, progress: bool
) -> dict[str, Any]:
    """Run what `out` does not hold yet. A run that fails is listed, and the others go on."""
    with collecting() as warnings:
        runs = {out / folder: config for folder, config in load_suite(suite).items()}
        with locked(out), progress_bar("benchmark", len(runs), progress) as advance:
            pending, failed = _plan(runs)
            _list_runs(out, [folder.relative_to(out).as_posix() for folder in runs])
            done = len(runs) - len(pending)
            advance(done)
            with contextlib.closing(_run_all(pending, ray)) as outcomes:
                for folder, failure in outcomes:
                    if failure:
                        failed[str(folder)] = failure.message
                        _record(failure, folder)
                    done += 1
                    advance(done, f"{len(failed)} failed" if failed else "")
        finished = [folder for folder in runs if str(folder) not in failed]
        for folder in finished:
            for message in RunFolder(folder).summary().get("warnings", ()):
                if message not in warnings:
                    warn(f"{folder.parent}: {message}")
    return {
        "out": str(out),
        "finished": len(finished),
        "ran": len(pending),
        "failed": failed,
        "warnings": warnings,
    }


def _plan(runs: dict[Path, Config]) -> tuple[dict[Path, Config], dict[str, str]]:
    """The runs to start, and why others cannot be. A finished run of another config raises."""
    pending, blocked = {}, {}
    tasks: dict[Path, Task | Exception] = {}
    for folder, config in runs.items():
        if folder.parent not in tasks:
            tasks[folder.parent] = _task(config, folder.parent)
        task, finished = tasks[folder.parent], False
        try:
            finished = RunFolder(folder).is_finished()
            if isinstance(task, Task) and holds_work(folder):
                RunFolder(folder).check_same(task.config.model_copy(update={"seed": config.seed}))
        except InputError as error:
            cause = str(error).partition(". To resume")[0]  # That advice is for `train`.
            advice = f"To train it anew, delete {folder} or choose another --out"
            if finished:
                raise InputError(f"the suite has changed: {cause}. {advice}") from None
            blocked[str(folder)] = f"{cause}. {advice}"
            warn(blocked[str(folder)])
            continue
        if not finished:
            pending[folder] = config
        elif isinstance(task, Exception):
            raise task
        elif (folder / ERROR_FILE).exists():  # `train --resume` has finished it.
            (folder / ERROR_FILE).unlink()
    return pending, blocked


def _task(config: Config, place: Path) -> Task | Exception:
    """Says now what the user would otherwise learn when the run's turn comes."""
    try:
        return Task(config)
    except Exception as error:  # The user's own code may raise anything.
        warn(f"the runs in {place} will fail: {error}")
        return error


def _list_runs(out: Path, names: list[str]) -> None:
    """`suite.json` tells a report which runs belong, and which are missing."""
    present = {path.parent.relative_to(out).as_posix() for path in out.glob("*/*/seed-*/run.json")}
    if others := sorted(present.difference(names)):
        warn(f"{out} also holds runs that are not in this suite: {', '.join(others)}")
    path = out / "suite.json"
    if path.exists() and not _is_list_of_runs(path):
        warn(f"{path} is left as it is, so a report cannot tell which runs the suite has")
    else:
        write_text(path, json.dumps({"format": FORMAT, "runs": names}, indent=2) + "\n")


def _is_list_of_runs(path: Path) -> bool:
    try:
        return read_json(path, FORMAT).keys() == {"format", "runs"}
    except (InputError, OSError):
        return False


def _run_all(runs: dict[Path, Config], ray: bool) -> Outcomes:
    """A run that was begun is finished here, where its checkpoints are."""
    remote = {folder: config for folder, config in runs.items() if ray and not holds_work(folder)}
    if remote:
        yield from on_ray(remote)
    yield from locally({folder: runs[folder] for folder in runs if folder not in remote})


def _record(failure: Failure, folder: Path) -> None:
    logging.getLogger(__name__).warning("%s has failed: see %s there.", folder, ERROR_FILE)
    with contextlib.suppress(OSError):  # A full disk may be why it failed.
        folder.mkdir(parents=True, exist_ok=True)
        write_bytes(folder / ERROR_FILE, failure.traceback.encode(errors="backslashreplace"))
