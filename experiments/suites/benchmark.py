"""Running a suite, on this machine's cores or on a Ray cluster."""

import contextlib
import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.files import write_bytes
from dicegym.common.notices import collecting, warn
from dicegym.common.progress import progress_bar
from dicegym.experiments.finding import ERROR_FILE
from dicegym.experiments.planned_runs import write_planned_runs
from dicegym.experiments.workers.attempt import Failure, Outcomes, holds_work
from dicegym.experiments.workers.processes import locally
from dicegym.experiments.workers.ray_cluster import on_ray
from dicegym.experiments.workers.scripts import pack_script
from dicegym.train.config.resolved import ResolvedConfig
from dicegym.train.digests.code_digest import Digests, RunDigests, current_digests, script_digests
from dicegym.train.results.record import RECORD_FILE
from dicegym.train.runs.locks import locked
from dicegym.train.runs.run_folder import RunFolder
from .code_changes import digest_updates, store_digests
from .results import Row, results_folder, run_rows
from .run_states import SortedRuns, sort_runs
from .run_status import is_in_progress
from .suite import SuitePlan, SuiteSource, plan_suite, with_seeds
from .try_out import resolve_and_check

# How long a job of a cluster's job array (a call with `only`) waits for the benchmark's lock. The
# jobs hold that lock one after another.
_ARRAY_WAIT_SECONDS = 300


@dataclass(frozen=True)
class BenchmarkResult:
    """What a benchmark's folder holds now. Pass `out` to `report`.

    Attributes:
        out: The benchmark's folder.
        finished: How many of the suite's runs are finished, by this call or by earlier ones.
        ran: How many runs this call started or resumed.
        failed: The error of each run that failed, by its folder.
        rows: A flat dict for each run, as `pandas.DataFrame` takes them: `task`, `algorithm`,
            `seed`, `status`, `steps`, `seconds`, the swept keys, the last evaluation's figures,
            `folder` and `error`. A run that is not finished has `None` for its figures.
        warnings: The warnings about the suite, and those of its finished runs.
    """

    out: Path
    finished: int
    ran: int
    failed: dict[str, str]
    rows: list[Row] = field(repr=False)
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, object]:
        """Return everything but the rows, as plain JSON data."""
        return {k: v for k, v in vars(self).items() if k != "rows"} | {"out": str(self.out)}


@dataclass(frozen=True)
class _Options:
    """The checked keywords of `benchmark`."""

    jobs: int | None
    ray: bool
    progress: bool
    accept_changes: bool
    is_array_job: bool


def benchmark(
    suite: SuiteSource,
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    ray: bool = False,
    progress: bool = False,
    only: int | None = None,
    accept_changes: bool = False,
) -> BenchmarkResult:
    """Train a suite's algorithms on its tasks, with each seed in a process of its own.

    Finished runs in `out` are kept, and unfinished ones are resumed. A run that another process is
    training is left alone. A run that fails is listed in the result, and the others go on.

    Args:
        suite: A built-in suite's name, a YAML file, or a mapping with the same keys. A mapping
            may hold functions and classes, also those of the calling script or notebook.
        out: The folder for the runs. The default is `runs/NAME` for a name or a file, and a new
            folder in `runs/` for a mapping.
        jobs: How many runs train at once. The default is as many as this machine has cores for.
        ray: Train on the Ray cluster at `RAY_ADDRESS`.
        progress: Show a progress bar on stderr.
        only: Train just the run with this index, which `dicegym benchmark --list` shows. Many such
            calls may share one `out` at once, as in a cluster's job array. The result then
            describes only that run. The first index is 0.
        accept_changes: Keep the results in `out` although your code or an agent file has changed
            since they were made. A report then says which seeds came before the change.

    Returns:
        The folder, the failures, the warnings, and a row for each run.

    Raises:
        InputError: The suite is wrong, `jobs` is given with `ray`, `out` is in use, or it holds
            results of another config or of other code. Nothing is trained then.
        KeyboardInterrupt: After Ctrl-C, once the runs in progress have saved.
        SystemExit: After SIGTERM, once the runs in progress have saved.
    """
    options = _Options(
        jobs=None if jobs is None else checks.integer("jobs", jobs, 1),
        ray=checks.flag("ray", ray),
        progress=checks.flag("progress", progress),
        accept_changes=checks.flag("accept_changes", accept_changes),
        is_array_job=only is not None,
    )
    if jobs and ray:
        raise InputError("jobs cannot be given with ray: the cluster decides how many run at once")
    if only is not None and (jobs or ray):
        raise InputError("`only` trains a single run here, so leave out `jobs` and `ray`")
    if only is not None and out is None and isinstance(suite, Mapping):
        raise InputError("with `only`, give `out`, so that all the calls fill the same folder")
    with collecting() as warnings:
        out = results_folder(out, suite, "", "benchmark")
        plan = plan_suite(suite, out)
        runs = plan.runs()
        if only is not None:
            runs = dict([list(runs.items())[checks.integer("only", only, 0, len(runs) - 1)]])
        if all(map(is_in_progress, runs)):
            states = SortedRuns(in_progress=list(runs))
        else:
            states = _check_and_train(out, plan, runs, options)
        for folder in states.in_progress:
            warn(f"{folder} is in progress in another process, so it was left alone")
        for folder in states.finished:
            for message in RunFolder(folder).record().warnings:
                if {message, placed := f"{folder.parent}: {message}"}.isdisjoint(warnings):
                    warn(placed)
    rows = run_rows(runs, states.failed)
    ran = len(set(states.pending) - set(states.in_progress))
    return BenchmarkResult(out, len(states.finished), ran, states.failed, rows, warnings)


def _check_and_train(
    out: Path, plan: SuitePlan, chosen: Collection[Path], options: _Options
) -> SortedRuns:
    """Check the whole suite against `out`, and then train the runs with the `chosen` folders."""
    own = {folder.parent: plan.experiments[folder.parent].config for folder in chosen}
    # Digest and pickle the calling script first. Checking the configs runs the script's code, which
    # can change the script's variables.
    of_script = script_digests(own.values())
    script = pack_script(of_script)
    configs = resolve_and_check(plan.experiments, own)
    digests = {folder: current_digests(configs[folder], of_script) for folder in own}
    runs = with_seeds(configs, plan.seeds)
    # Called only to raise an error if the suite has changed the config of another array job's
    # finished run. Reading those runs takes seconds in a large suite, so it is done before taking
    # the lock that all the jobs wait for.
    sort_runs({folder: config for folder, config in runs.items() if folder not in chosen})
    with contextlib.ExitStack() as lock:
        lock.enter_context(
            locked(out, _ARRAY_WAIT_SECONDS) if options.is_array_job else locked(out)
        )
        states = sort_runs({folder: runs[folder] for folder in chosen})
        _check_code(runs, digests, options.accept_changes)
        _list_runs(out, list(runs))
        for folder in states.finished:  # `train --resume` may have finished a run that had failed.
            (folder / ERROR_FILE).unlink(missing_ok=True)
        if options.is_array_job:  # From here on, the lock of the run's own folder is enough.
            lock.close()
        pending = {folder: runs[folder] for folder in states.pending}
        with (
            progress_bar("benchmark", len(chosen), options.progress) as advance,
            contextlib.closing(_train(pending, script, options)) as outcomes,
        ):
            advance(len(chosen) - len(pending))
            for done, (folder, failure) in enumerate(outcomes, len(chosen) - len(pending) + 1):
                _record_outcome(states, folder, failure)
                advance(done, f"{len(states.failed)} failed" if states.failed else "")
    return states


def _check_code(
    runs: Mapping[Path, ResolvedConfig], digests: Mapping[Path, Digests], accept_changes: bool
) -> None:
    """Check that each experiment's current `digests` match the digests that its runs have stored.

    The runs' records are updated only after all experiments have passed, so an error changes no
    file.
    """
    updates: dict[Path, RunDigests] = {}
    for experiment, today in digests.items():
        seeds = [folder for folder in runs if folder.parent == experiment] if today else []
        if seeds:
            updates |= digest_updates(seeds, today, runs[seeds[0]], accept_changes)
    store_digests(updates)


def _list_runs(out: Path, planned: list[Path]) -> None:
    """Write the list from which a report learns which runs belong, and which are missing."""
    present = {path.parent for path in out.glob(f"*/*/seed-*/{RECORD_FILE}")}
    if others := sorted(f.relative_to(out).as_posix() for f in present.difference(planned)):
        warn(
            f"{out} also holds runs that are not in this suite, and so not in its report: "
            f"{', '.join(others)}"
        )
    write_planned_runs(out, planned)


def _train(runs: Mapping[Path, ResolvedConfig], script: bytes, options: _Options) -> Outcomes:
    """Train the runs, on Ray if that was asked for, and yield each outcome.

    A run that has already begun is always resumed on this machine, where its checkpoints are.
    """
    remote = {k: config for k, config in runs.items() if options.ray and not holds_work(k)}
    try:
        if remote:
            yield from on_ray(remote, script)
        yield from locally({k: runs[k] for k in runs if k not in remote}, script, options.jobs)
    except (KeyboardInterrupt, SystemExit):
        logging.getLogger(__name__).warning(
            "The benchmark was stopped. To finish it, run it again with the same folder."
        )
        raise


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
