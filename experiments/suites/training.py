"""Checking a planned suite against its folder, and training the runs that are left."""

import contextlib
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.common.files import write_bytes
from dicegym.common.notices import warn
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
from .code_changes import digest_updates, store_digests
from .run_states import SortedRuns, sort_runs
from .run_status import is_in_progress
from .suite import SuitePlan, with_seeds
from .try_out import resolve_and_check

# How long a job of a cluster's job array (a call with `only`) waits for the benchmark's lock. The
# jobs hold that lock one after another.
_ARRAY_WAIT_SECONDS = 300


@dataclass(frozen=True)
class Options:
    """How `benchmark` was asked to train."""

    jobs: int | None
    ray: bool
    progress: bool
    accept_changes: bool
    is_array_job: bool


def check_and_train(
    out: Path, plan: SuitePlan, chosen: Collection[Path], options: Options
) -> SortedRuns:
    """Check the whole suite against `out`, and then train the runs with the `chosen` folders."""
    if all(map(is_in_progress, chosen)):
        return SortedRuns(in_progress=list(chosen))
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


def _train(runs: Mapping[Path, ResolvedConfig], script: bytes, options: Options) -> Outcomes:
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
