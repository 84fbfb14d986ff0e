"""Running a suite, on this machine's cores or on a Ray cluster."""

import contextlib
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.files import read_json, write_bytes, write_json
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import progress_bar
from dicegym.train.runs.code_digest import check_code, note_code
from dicegym.train.runs.config import Config
from dicegym.train.runs.finding import ERROR_FILE, LIST_FILE, LIST_FORMAT
from dicegym.train.runs.run_folder import RunFolder, locked
from dicegym.train.runs.task import Task
from dicegym.train.runs.upgrade import format_of_results
from .attempt import Failure, Outcomes, holds_work
from .processes import locally
from .ray_cluster import on_ray
from .results import Row, results_folder, run_rows
from .scripts import pack_script
from .suite import load_suite
from .try_out import try_out

_PATIENCE = 300  # Seconds. The jobs of an array take turns at noting their runs.


@dataclass(frozen=True)
class BenchmarkResult:
    """What a benchmark's folder holds now. Hand `out` to `report`.

    Attributes:
        out: The benchmark's folder.
        finished: How many of the suite's runs are finished, now or before.
        ran: How many runs this call started or resumed.
        failed: The error of each run that failed, by its folder.
        rows: A flat dict for each run, as `pandas.DataFrame` takes them: `task`, `algorithm`,
            `seed`, `status`, `steps`, `seconds`, the swept keys, the last evaluation's figures,
            `folder` and `error`. A run that failed has `None` for its figures.
        warnings: Those of the suite and of its finished runs.
    """

    out: Path
    finished: int
    ran: int
    failed: dict[str, str]
    rows: list[Row] = field(repr=False)
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows, as plain JSON data."""
        return {k: v for k, v in vars(self).items() if k != "rows"} | {"out": str(self.out)}


def benchmark(
    suite: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    ray: bool = False,
    progress: bool = False,
    only: int | None = None,
) -> BenchmarkResult:
    """Train a suite's algorithms on its tasks, with each seed in a process of its own.

    Runs that `out` holds are kept, or resumed. A run that fails is listed, and the others go on.

    Args:
        suite: A built-in suite's name, a YAML file, or a mapping with the same keys. A mapping
            may hold functions and classes, also those of the calling script or notebook.
        out: The folder for the runs. The default is `runs/NAME` for a name or a file, and a new
            folder in `runs/` for a mapping.
        jobs: How many runs train at once. The default fills this machine's cores.
        ray: Train on the Ray cluster at `RAY_ADDRESS`.
        progress: Show a progress bar on stderr.
        only: Train just the run with this index, as `dicegym benchmark --list` counts them from 0.
            Many such calls may work in one `out` at once. The result is then of that run alone.

    Returns:
        The folder, the failures, the warnings, and a row for each run.

    Raises:
        InputError: The suite is wrong, `jobs` is given with `ray`, `out` is in use, or it holds
            a finished run of another config or of other code. Nothing is trained then.
        KeyboardInterrupt: After Ctrl-C, once the runs under way have saved.
        SystemExit: After SIGTERM, likewise.
    """
    ray, progress = checks.flag("ray", ray), checks.flag("progress", progress)
    jobs = None if jobs is None else checks.integer("jobs", jobs, 1)
    if jobs and ray:
        raise InputError("jobs cannot be given with ray: the cluster decides how many run at once")
    if only is not None and (jobs or ray):
        raise InputError("`only` trains a single run here, so leave out `jobs` and `ray`")
    if only is not None and out is None and isinstance(suite, Mapping):
        raise InputError("with `only`, give `out`, so that all the calls fill the same folder")
    with collecting() as warnings:
        out = results_folder(out, suite, "", "benchmark")
        runs = everything = runs_of(suite, out)
        if only is not None:
            runs = dict([list(runs.items())[checks.integer("only", only, 0, len(runs) - 1)]])
        # An algorithm's seeds on a task differ in nothing else.
        firsts = {
            folder.parent: config for folder, config in everything.items() if config.seed == 0
        }
        script = pack_script(firsts.values())
        tasks = try_out(firsts, None if only is None else next(iter(runs)).parent)
        # A job of an array refuses a change to any finished run. Reading the other runs takes
        # seconds in a large suite, so it comes before the lock, for which all the jobs queue.
        _plan({folder: everything[folder] for folder in everything if folder not in runs}, tasks)
        with (
            contextlib.ExitStack() as lock,
            progress_bar("benchmark", len(runs), progress) as advance,
        ):
            lock.enter_context(locked(out, 0 if only is None else _PATIENCE))
            pending, failed = _plan(runs, tasks)
            own = {folder.parent: firsts[folder.parent] for folder in runs}
            _check_and_note(out, everything, own)
            if only is not None:  # From here on, the run's own lock is enough.
                lock.close()
            done = len(runs) - len(pending)
            advance(done)
            with contextlib.closing(_run_all(pending, script, jobs, ray)) as outcomes:
                for folder, failure in outcomes:
                    if failure:
                        failed[str(folder)] = failure.message
                        _write_error(failure, folder)
                    done += 1
                    advance(done, f"{len(failed)} failed" if failed else "")
        finished = [folder for folder in runs if str(folder) not in failed]
        for folder in finished:
            for message in RunFolder(folder).record().warnings:
                if {message, placed := f"{folder.parent}: {message}"}.isdisjoint(warnings):
                    warn(placed)
    rows = run_rows(runs, failed)
    return BenchmarkResult(out, len(finished), len(pending), failed, rows, warnings)


def runs_of(suite: str | os.PathLike[str] | Mapping[str, Any], out: Path) -> dict[Path, Config]:
    """List a suite's runs by their folders, in the order that `only` counts."""
    configs = load_suite(suite, format_of_results(out))
    return {out / folder: config for folder, config in configs.items()}


def _check_and_note(out: Path, runs: Iterable[Path], experiments: Mapping[Path, Config]) -> None:
    """Refuse to add to the results of other code. Then write down the runs, and today's code."""
    for place, config in experiments.items():
        check_code(place, config, any(_is_finished(each) for each in runs if each.parent == place))
    _list_runs(out, [folder.relative_to(out).as_posix() for folder in runs])
    for place, config in experiments.items():
        note_code(place, config)


def _is_finished(folder: Path) -> bool:
    with contextlib.suppress(InputError):  # `_plan` names a record that cannot be read.
        return RunFolder(folder).record().is_finished
    return False


def _plan(
    runs: dict[Path, Config], tasks: Mapping[Path, Task]
) -> tuple[dict[Path, Config], dict[str, str]]:
    """Return the runs to start, and why others cannot be. Refuse a change to a finished run."""
    pending, blocked = {}, {}
    for folder, config in runs.items():
        finished = False
        try:
            finished = RunFolder(folder).record().is_finished
            if holds_work(folder):
                complete = tasks[folder.parent].config.model_copy(update={"seed": config.seed})
                RunFolder(folder).check_same(complete)
        except InputError as error:
            error.with_advice(f"To train it anew, delete {folder} or choose another --out")
            if finished:
                raise InputError(f"the suite has changed: {error}") from None
            blocked[str(folder)] = str(error)
            warn(str(error))
            continue
        if finished:  # `train --resume` may have finished a run that had failed.
            (folder / ERROR_FILE).unlink(missing_ok=True)
        else:
            pending[folder] = config
    return pending, blocked


def _list_runs(out: Path, names: list[str]) -> None:
    """`suite.json` tells a report which runs belong, and which are missing."""
    present = {path.parent.relative_to(out).as_posix() for path in out.glob("*/*/seed-*/run.json")}
    others, path = ", ".join(sorted(present.difference(names))), out / LIST_FILE
    is_the_users = path.exists() and not _is_list_of_runs(path)
    if others and is_the_users:
        raise InputError(
            f"{out} holds runs that are not in this suite ({others}), and your {path.name} is in "
            "the place of the list that would keep them out of a report: rename it"
        )
    if others:
        warn(
            f"{out} also holds runs that are not in this suite, and so not in its report: {others}"
        )
    if not is_the_users:
        write_json(path, {"format": LIST_FORMAT, "runs": names})


def _is_list_of_runs(path: Path) -> bool:
    try:
        return read_json(path, LIST_FORMAT).keys() == {"format", "runs"}
    except (InputError, OSError):
        return False


def _run_all(runs: dict[Path, Config], script: bytes, jobs: int | None, ray: bool) -> Outcomes:
    """A run that was begun is finished here, where its checkpoints are."""
    remote = {folder: config for folder, config in runs.items() if ray and not holds_work(folder)}
    if remote:
        yield from on_ray(remote, script)
    yield from locally(
        {folder: runs[folder] for folder in runs if folder not in remote}, script, jobs
    )


def _write_error(failure: Failure, folder: Path) -> None:
    logging.getLogger(__name__).warning("%s has failed: see %s there.", folder, ERROR_FILE)
    with contextlib.suppress(OSError):  # A full disk may be why it failed.
        folder.mkdir(parents=True, exist_ok=True)
        write_bytes(folder / ERROR_FILE, failure.traceback.encode(errors="backslashreplace"))
