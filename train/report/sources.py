"""The finished runs of a report's sources: folders, `runs.json` files and published suites."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dicegym.common.errors import InputError, located, suggestion
from dicegym.common.files import packaged, read_json
from dicegym.common.notices import collecting, warn
from dicegym.common.schema import validate
from dicegym.train.experiments.suite import load_suite
from dicegym.train.runs.config import Config
from dicegym.train.runs.finding import ERROR_FILE, find_runs
from dicegym.train.runs.record import RECORD_FILE, RunRecord, Sentences, StoredResult
from .comparison import check_one_suite
from .read_run import read_run
from .reported_run import FORMAT, ReportedRun
from .selection import Selection


class _Found(NamedTuple):
    path: Path
    run: ReportedRun | None
    """`None` if it is left out."""
    remarks: Sequence[str] = ()


class _RunsFile(StoredResult):
    warnings: Sentences = []
    runs: list[dict[str, Any]]


def published() -> dict[str, Path]:
    """List the results that ship with the built-in suites."""
    return packaged("configs/suites/*.json")


@functools.cache
def _published_configs(suite: str) -> dict[tuple[str, ...], Config]:
    """List a suite's configs by task and algorithm, with every key counting as stated."""
    firsts = {folder.parts[:2]: c for folder, c in load_suite(suite).items() if c.seed == 0}
    return {names: config.with_settings({}) for names, config in firsts.items()}


def read_runs(
    sources: Iterable[Path], selection: Selection | None = None
) -> tuple[list[ReportedRun], list[str]]:
    """Return the finished runs, and the warnings about them and about those that are left out.

    `selection` picks among them, and learns the order in which the sources name them.
    """
    selection = selection or Selection()
    runs: dict[tuple[str, str, int], ReportedRun] = {}
    folders_by_remark = defaultdict(list)  # So that a hundred seeds share one warning.
    with collecting() as warnings:
        for path, run, remarks in _find(sources, selection):
            for remark in remarks:
                folders_by_remark[remark].append(str(path.parent))
            if run and runs.setdefault((run.task, run.algorithm, run.seed), run) is not run:
                check_one_suite(run.task, [runs[run.task, run.algorithm, run.seed], run])
                raise InputError(
                    f"{path} has a second run of {run.algorithm} on {run.task} with seed "
                    f"{run.seed}: tell them apart by the labels in run.json"
                )
        sentences = [f"{', '.join(each)}: {remark}" for remark, each in folders_by_remark.items()]
        selection.check_finished(runs.values(), sentences[:1])
        for sentence in sentences:
            warn(sentence)
    return _with_like_times([runs[key] for key in sorted(runs)]), warnings


def _with_like_times(runs: list[ReportedRun]) -> list[ReportedRun]:
    """Published times hold among themselves, and not beside those of the user's machine."""
    if len({run.published for run in runs if run.seconds}) < 2:
        return runs
    return [run.model_copy(update={"seconds": None}) if run.published else run for run in runs]


def _find(sources: Iterable[Path], selection: Selection) -> list[_Found]:
    found: dict[Path, list[_Found]] = {}
    planned: dict[Path, tuple[str, str]] = {}
    for source in sources:
        files, listed = _files(source)
        for path in files:
            if path.resolve() not in found:
                found[path.resolve()] = _runs_in(path)
        paths = {folder: (folder / RECORD_FILE).resolve() for folder in listed}
        names_in = {
            folder.parent: (each.run.task, each.run.algorithm)
            for folder, path in paths.items()
            for each in found[path]
            if each.run
        }
        for folder, path in paths.items():
            # An unfinished run is named as its fellow seeds are, or by task/algorithm/seed.
            task, algorithm = names_in.get(folder.parent) or ("", "", *folder.parts)[-3:-1]
            planned[path] = task, algorithm
            selection.meet(task, algorithm)
        for path in files:
            if suite := _suite_of(path):
                for names in _published_configs(suite):
                    selection.meet(*names)
            for run in (each.run for each in found[path.resolve()] if each.run):
                selection.meet(run.task, run.algorithm)

    def is_wanted(path: Path, run: ReportedRun | None) -> bool:
        names = (run.task, run.algorithm) if run else planned.get(path)
        return names is None or selection.wants(*names)

    selection.check_known()
    return [
        each for path, of_file in found.items() for each in of_file if is_wanted(path, each.run)
    ]


def _files(source: Path) -> tuple[list[Path], list[Path]]:
    """List a source's files, and the run folders that its suites list."""
    path = source.expanduser()
    if path.is_file():
        return [path], []
    folders, listed = find_runs(path) if path.is_dir() else ([], [])
    if folders:
        return [folder / RECORD_FILE for folder in folders], listed
    if str(source).lower() in published():
        return [published()[str(source).lower()]], []
    raise InputError(
        f"there is no run.json in or below {source}, and it is not a suite with published "
        f"results{suggestion(source, published())}"
    )


def _suite_of(results: Path) -> str | None:
    """Name the suite whose published results these are, if they are."""
    path = results.resolve()
    is_published = results.name != RECORD_FILE and path in map(Path.resolve, published().values())
    return path.stem if is_published else None


def _runs_in(path: Path) -> list[_Found]:
    if path.exists() and "runs" in (data := read_json(path, FORMAT)):
        with located(path):
            listed = validate(_RunsFile, data)
            for sentence in listed.warnings:
                warn(sentence)
            suite = _suite_of(path)
            return [_Found(path, _listed_run(run, suite)) for run in listed.runs]
    record = RunRecord.read(path) if path.exists() else None
    if not (record and record.is_finished):
        return [_Found(path, None, [f"left out, {_why_left_out(record, path.parent)}."])]
    with located(path):
        return [_Found(path, *read_run(record, path.parent))]


def _listed_run(data: dict[str, Any], suite: str | None) -> ReportedRun:
    """A published run has the config that its suite gives it, wherever it is listed."""
    run = validate(ReportedRun, data)
    if (suite := suite or run.published) in published():
        config = _published_configs(suite).get((run.task, run.algorithm), run.config)
        return run.model_copy(update={"published": suite, "config": config})
    return run


def _why_left_out(record: RunRecord | None, folder: Path) -> str:
    if (folder / ERROR_FILE).exists():
        return f"as the run failed (see its {ERROR_FILE})"
    if record:
        status = repr(record.status) if record.status else "missing"
        return f"as the status in run.json is {status}, not 'finished'"
    return "as there is no run.json" if folder.exists() else "as the run has not started"
