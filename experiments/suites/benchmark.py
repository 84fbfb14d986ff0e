"""Running a suite, on this machine's cores or on a Ray cluster."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.notices import collecting, warn
from dicegym.train.config.config import Config
from dicegym.train.results.record import RunRecord
from .results import Row, results_folder, run_rows
from .suite import SuiteSource, plan_suite


@dataclass(frozen=True)
class BenchmarkResult:
    """What a benchmark's folder holds now. Pass `out` to `report`.

    In `rows`, lists and mappings are JSON text. If `steps` or `algorithm` was swept, its values are
    in the column `swept steps` or `swept algorithm`.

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


def benchmark(
    suite: SuiteSource,
    out: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    ray: bool = False,
    progress: bool = False,
    only: int | Sequence[int] | None = None,
    accept_changes: bool = False,
) -> BenchmarkResult:
    """Train a suite's algorithms on its tasks, with each seed in a process of its own.

    Finished runs in `out` are kept, and unfinished ones are resumed. A run that another process is
    training is left alone. A run that fails is listed in the result, and the others go on.

    The runs' processes are forked or spawned, as `multiprocessing` does by default on this platform
    or as its `set_start_method` has chosen. Both ways are tested only on Linux. The runs get the
    caller's `sys.path` and environment variables, import their modules again, and print to stderr.
    A function from the calling script is stored in the config as `__main__:NAME`, so only that
    script can resume its runs.

    Outside the main thread, this call stops only for a Ctrl-C that also reaches the runs'
    processes, as one from a terminal does.

    Args:
        suite: A built-in suite's name, a YAML file, or a mapping with the same keys. A mapping
            may hold functions and classes, also those of the calling script or notebook.
        out: The folder for the runs. The default is `runs/NAME` for a name or a file, and a new
            folder in `runs/` for a mapping.
        jobs: How many runs train at once. The default is as many as this machine has cores for.
        ray: Train on the Ray cluster at `RAY_ADDRESS`.
        progress: Show a progress bar on stderr.
        only: Train just the run with this index, or the runs with these indices, as
            `dicegym benchmark --list` shows them. The first index is 0. Many such calls may share
            one `out` at once, as in a cluster's job array. The result describes only those runs.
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
    jobs = None if jobs is None else checks.integer("jobs", jobs, 1)
    ray, progress = checks.flag("ray", ray), checks.flag("progress", progress)
    accept_changes = checks.flag("accept_changes", accept_changes)
    if jobs and ray:
        raise InputError("jobs cannot be given with ray: the cluster decides how many run at once")
    if only is not None and ray:
        raise InputError("`only` trains its runs on this machine, so leave out `ray`")
    if only is not None and out is None and isinstance(suite, Mapping):
        raise InputError("with `only`, give `out`, so that all the calls fill the same folder")
    with collecting() as warnings:
        out = results_folder(out, suite, "", "benchmark")
        plan = plan_suite(suite, out)
        runs = plan.runs()
        if only is not None:
            runs = _with_indices(runs, only)
        from .training import (  # It imports torch, so the checks come first.
            Options,
            check_and_train,
        )

        options = Options(jobs, ray, progress, accept_changes, is_array_job=only is not None)
        states = check_and_train(out, plan, runs, options)
        for folder in states.in_progress:
            warn(f"{folder} is in progress in another process, so it was left alone")
        for folder in states.finished:
            for message in RunRecord.in_folder(folder).warnings:
                if {message, placed := f"{folder.parent}: {message}"}.isdisjoint(warnings):
                    warn(placed)
    rows = run_rows(runs, states.failed)
    ran = len(set(states.pending) - set(states.in_progress))
    return BenchmarkResult(out, len(states.finished), ran, states.failed, rows, warnings)


def _with_indices(runs: Mapping[Path, Config], only: object) -> dict[Path, Config]:
    """Keep the runs whose indices `only` gives, in the suite's order."""
    given = only if checks.is_list(only) else [only]
    if not (indices := {checks.integer("only", index, 0, len(runs) - 1) for index in given}):
        raise InputError("only is empty: give the index of at least one run")
    return {folder: runs[folder] for index, folder in enumerate(runs) if index in indices}
