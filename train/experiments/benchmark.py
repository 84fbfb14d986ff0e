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
from dicegym.common.files import write_bytes
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import progress_bar
from dicegym.train.runs.code_digest import check_code, note_code
from dicegym.train.runs.config import Config
from dicegym.train.runs.finding import ERROR_FILE
from dicegym.train.runs.locks import locked
from dicegym.train.runs.planned_runs import write_planned_runs
from dicegym.train.runs.record import RECORD_FILE
from dicegym.train.runs.run_folder import RunFolder
from dicegym.train.runs.upgrade import format_of_results
from .attempt import Failure, Outcomes, holds_work
from .processes import locally
from .ray_cluster import on_ray
from .results import Row, results_folder, run_rows
from .run_states import SortedRuns, is_in_progress, sort_runs
from .scripts import pack_script
from .suite import load_suite
from .try_out import try_out

_ARRAY_WAIT_SECONDS = 300  # The jobs of an array take turns at holding the benchmark's lock.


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
            `folder` and `error`. Only a finished run has figures. Any other has `None`.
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

    Finished runs in `out` are kept, and unfinished ones are resumed. A run that another process is
    training is left alone. A run that fails is listed in the result, and the others go on.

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
        runs = planned = runs_of(suite, out)
        if only is not None:
            runs = dict([list(planned.items())[checks.integer("only", only, 0, len(planned) - 1)]])
        if all(map(is_in_progress, runs)):
            states = SortedRuns(in_progress=list(runs))
        else:
            states = _train(out, planned, runs, only is not None, jobs, ray, progress)
        for folder in states.in_progress:
            warn(f"{folder} is in progress in another process, so it was left alone")
        for folder in states.finished:
            for message in RunFolder(folder).record().warnings:
                if {message, placed := f"{folder.parent}: {message}"}.isdisjoint(warnings):
                    warn(placed)
    rows = run_rows(runs, states.failed)
    ran = len(set(states.pending) - set(states.in_progress))
    return BenchmarkResult(out, len(states.finished), ran, states.failed, rows, warnings)


def _train(
    out: Path,
    planned: Mapping[Path, Config],
    runs: Mapping[Path, Config],
    is_array_job: bool,
    jobs: int | None,
    ray: bool,
    progress: bool,
) -> SortedRuns:
    """Check the whole suite, whose runs are `planned`, and then train `runs`."""
    # An experiment is one algorithm on one task. Its runs differ only in their seeds.
    experiments = {folder.parent: config for folder, config in planned.items() if config.seed == 0}
    own_experiments = {folder.parent: experiments[folder.parent] for folder in runs}
    script = pack_script(experiments.values())
    tasks = try_out(experiments, own_experiments)
    # A job of an array also refuses a change to the other jobs' finished runs. Reading those takes
    # seconds in a large suite, so it happens before the lock, for which all the jobs queue.
    sort_runs({folder: planned[folder] for folder in planned if folder not in runs}, tasks)
    with contextlib.ExitStack() as lock, progress_bar("benchmark", len(runs), progress) as advance:
        lock.enter_context(locked(out, _ARRAY_WAIT_SECONDS) if is_array_job else locked(out))
        states = sort_runs(runs, tasks)
        _check_and_note(out, planned, own_experiments)
        for folder in states.finished:  # `train --resume` may have finished a run that had failed.
            (folder / ERROR_FILE).unlink(missing_ok=True)
        if is_array_job:  # From here on, the lock of the run's own folder is enough.
            lock.close()
        pending = {folder: runs[folder] for folder in states.pending}
        advance(len(runs) - len(pending))
        with contextlib.closing(_run_all(pending, script, jobs, ray)) as outcomes:
            for done, (folder, failure) in enumerate(outcomes, len(runs) - len(pending) + 1):
                _record_outcome(states, folder, failure)
                advance(done, f"{len(states.failed)} failed" if states.failed else "")
    return states


def runs_of(suite: str | os.PathLike[str] | Mapping[str, Any], out: Path) -> dict[Path, Config]:
    """List a suite's runs by their folders, in the order that `only` counts."""
    configs = load_suite(suite, format_of_results(out))
    return {out / folder: config for folder, config in configs.items()}


def _check_and_note(out: Path, runs: Iterable[Path], experiments: Mapping[Path, Config]) -> None:
    """Refuse to add to the results of other code. Then write down the runs, and today's code."""
    for place, config in experiments.items():
        check_code(place, config, any(_is_finished(each) for each in runs if each.parent == place))
    _list_runs(out, list(runs))
    for place, config in experiments.items():
        note_code(place, config)


def _is_finished(folder: Path) -> bool:
    with contextlib.suppress(InputError):  # `sort_runs` reports a record that cannot be read.
        return RunFolder(folder).record().is_finished
    return False


def _list_runs(out: Path, planned: list[Path]) -> None:
    """Write the list from which a report learns which runs belong, and which are missing."""
    present = {path.parent for path in out.glob(f"*/*/seed-*/{RECORD_FILE}")}
    if others := sorted(f.relative_to(out).as_posix() for f in present.difference(planned)):
        warn(
            f"{out} also holds runs that are not in this suite, and so not in its report: "
            f"{', '.join(others)}"
        )
    write_planned_runs(out, planned)


def _run_all(runs: dict[Path, Config], script: bytes, jobs: int | None, ray: bool) -> Outcomes:
    """A run that was begun is finished here, where its checkpoints are."""
    remote = {folder: config for folder, config in runs.items() if ray and not holds_work(folder)}
    if remote:
        yield from on_ray(remote, script)
    yield from locally(
        {folder: runs[folder] for folder in runs if folder not in remote}, script, jobs
    )


def _record_outcome(states: SortedRuns, folder: Path, failure: Failure | None) -> None:
    """Note how a run has ended, and write the traceback of a failed run into its folder."""
    if failure is None:
        states.finished.append(folder)
    elif failure.was_in_use:
        states.in_progress.append(folder)
    else:
        states.failed[str(folder)] = failure.message
        logging.getLogger(__name__).warning("%s has failed: see %s there.", folder, ERROR_FILE)
        # The disk may be full, or another process may have taken over the run since.
        with contextlib.suppress(OSError, InputError), locked(folder):
            write_bytes(folder / ERROR_FILE, failure.traceback.encode(errors="backslashreplace"))
