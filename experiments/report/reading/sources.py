"""Reading a report's sources: folders of runs, `runs.json` files, and published suites."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dicegym.common.errors import InputError, located, suggestion
from dicegym.common.files import read_json
from dicegym.common.notices import collecting, warn
from dicegym.common.schema import validate
from dicegym.experiments.finding import ERROR_FILE, find_runs, planned_runs
from dicegym.experiments.pooling import RunName
from dicegym.train.results.record import RECORD_FILE, RunRecord
from .published import (
    check_one_suite_for_each_task,
    published_configs,
    published_files,
    without_foreign_times,
)
from .read_run import read_run
from .reported_run import FORMAT, ReportedRun, RunsFile
from .selection import Selection


class Sources(NamedTuple):
    """The runs in a report's sources, limited to the tasks and algorithms that were asked for."""

    finished: list[ReportedRun]
    planned: list[RunName]
    """The runs that were meant to have results, and have none."""
    warnings: list[str]
    """The warnings about single runs, including those that are left out."""


class _Entry(NamedTuple):
    """One run of a source."""

    folder: Path
    name: RunName | None
    """`None` for an unfinished run whose task, algorithm and seed cannot be worked out."""
    run: ReportedRun | None = None
    """`None` if the run has not finished."""
    remarks: tuple[str, ...] = ()


def read_sources(sources: Iterable[Path], selection: Selection) -> Sources:
    """Read the runs that `selection` wants, and record in it the order of their names."""
    with collecting() as warnings:
        reader = _Reader()
        for source in sources:
            reader.read(source)
        entries = _with_published_runs_apart(reader.entries())
        for name in (each.name for each in entries if each.name):
            selection.meet(name.task, name.algorithm)
        selection.check_known()
        entries = [each for each in entries if not each.name or selection.wants(*each.name[:2])]
        finished = [each.run for each in entries if each.run]
        planned = [each.name for each in entries if each.name and not each.run]

        folders_by_remark = defaultdict(list)  # Runs with the same remark share one warning.
        for entry in entries:
            for remark in entry.remarks:
                folders_by_remark[remark].append(str(entry.folder))
        sentences = [f"{', '.join(each)}: {remark}" for remark, each in folders_by_remark.items()]
        selection.check_finished(finished, sentences[:1])
        for sentence in sentences:
            warn(sentence)
    check_one_suite_for_each_task(finished)
    return Sources(without_foreign_times(finished), planned, warnings)


def read_runs(sources: Iterable[Path]) -> tuple[list[ReportedRun], list[str]]:
    """Return all finished runs of the sources, sorted by name, and the warnings about them."""
    finished, _, warnings = read_sources(sources, Selection())
    return sorted(finished, key=lambda run: run.name), warnings


@dataclass
class _Reader:
    """Reads each file once, however many sources lead to it."""

    _seen: set[Path] = field(default_factory=set)
    _records: dict[Path, RunRecord] = field(default_factory=dict)
    _listed: set[Path] = field(default_factory=set)
    _found: list[Path | _Entry] = field(default_factory=list)
    """Run folders, and the entries of `runs.json` files, in the order of the sources."""

    def read(self, source: Path) -> None:
        path = source.expanduser()
        if path.is_file():
            return self._read_file(path)
        folders, listed = find_runs(path) if path.is_dir() else ([], [])
        self._listed.update(listed)
        for folder in dict.fromkeys([*listed, *folders]):
            self._read_file(folder / RECORD_FILE)
        if folders:
            return None
        if file := published_files().get(str(source).lower()):
            return self._read_file(file)
        raise InputError(
            f"there is no run.json in or below {source}, and it is not a suite with published "
            f"results{suggestion(source, published_files())}"
        )

    def entries(self) -> list[_Entry]:
        names = planned_runs(self._records, self._listed)
        return [
            each if isinstance(each, _Entry) else self._entry(each, names.get(each))
            for each in self._found
        ]

    def _read_file(self, path: Path) -> None:
        if path.resolve() in self._seen:
            return
        self._seen.add(path.resolve())
        if path.exists() and "runs" in (data := read_json(path, FORMAT)):
            with located(path):
                self._found += _entries_of(validate(RunsFile, data), path)
        else:
            self._records[path.parent] = RunRecord.read(path) if path.exists() else RunRecord()
            self._found.append(path.parent)

    def _entry(self, folder: Path, name: RunName | None) -> _Entry:
        if not (record := self._records[folder]).is_finished:
            return _Entry(folder, name, None, (f"left out, {_why_left_out(record, folder)}.",))
        with located(folder / RECORD_FILE):
            run, caveats = read_run(record, folder)
        return _Entry(folder, run.name, run, tuple(caveats))


def _with_published_runs_apart(entries: list[_Entry]) -> list[_Entry]:
    """Keep each published run once, and never pool it with the user's runs.

    If the user's runs have the name of a published algorithm, for example because the user has run
    the suite again, the published algorithm is renamed to `SUITE/NAME`.
    """
    own = {e.name.algorithm for e in entries if e.name and not (e.run and e.run.published)}
    kept, seen = [], set()
    for entry in entries:
        if not ((run := entry.run) and run.published):
            kept.append(entry)
        elif (run.published, run.name) not in seen:
            seen.add((run.published, run.name))
            if run.algorithm in own:
                run = run.model_copy(update={"algorithm": f"{run.published}/{run.algorithm}"})
            kept.append(entry._replace(name=run.name, run=run))
    return kept


def _entries_of(file: RunsFile, path: Path) -> list[_Entry]:
    for sentence in file.warnings:
        warn(sentence)
    is_published = path.resolve() in map(Path.resolve, published_files().values())
    runs = [_with_its_suite(run, path.stem if is_published else None) for run in file.runs]
    if is_published:  # The file is sorted by name, and a report follows the suite's order.
        order = list(published_configs(path.stem))
        runs.sort(key=lambda run: order.index(run.name[:2]))
    missing = (RunName(each.task, each.algorithm, each.seed) for each in file.missing)
    finished = [_Entry(path.parent, run.name, run) for run in runs]
    return finished + [_Entry(path.parent, name) for name in missing]


def _with_its_suite(run: ReportedRun, suite: str | None) -> ReportedRun:
    """Give a published run the config that its suite defines, in whichever file it is listed."""
    suite = suite or run.published
    if suite is None or suite not in published_files():
        return run
    algorithm = run.algorithm.removeprefix(f"{suite}/")
    config = published_configs(suite).get((run.task, algorithm), run.config)
    return run.model_copy(update={"published": suite, "algorithm": algorithm, "config": config})


def _why_left_out(record: RunRecord, folder: Path) -> str:
    if (folder / ERROR_FILE).exists():
        return f"as the run failed (see its {ERROR_FILE})"
    if (folder / RECORD_FILE).exists():
        status = repr(record.status) if record.status else "missing"
        return f"as the status in run.json is {status}, not 'finished'"
    return "as there is no run.json" if folder.exists() else "as the run has not started"
