"""Finding the runs in or below a folder, including those that were planned and are missing."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dicegym.common.errors import InputError
from dicegym.common.files import LOCK
from dicegym.common.notices import warn
from dicegym.train.config.config import Config
from dicegym.train.config.loading import load
from dicegym.train.config.roles import OF_AN_EXPERIMENT
from dicegym.train.results.record import RECORD_FILE, RunRecord
from .known_settings import KnownSettings
from .planned_runs import LIST_FILE, SPARE_LIST_FILE, read_planned_runs
from .pooling import RunName

ERROR_FILE = "error.txt"
_RUN_DEPTH = 3  # A benchmark's runs are in TASK/ALGORITHM/SEED.


class FoundRuns(NamedTuple):
    folders: list[Path]
    """The folders that hold a run, finished or not, and those that a benchmark has yet to make."""
    listed: list[Path]
    """The folders that a benchmark lists in its suite.json, in the order of its suite."""


def find_runs(source: Path) -> FoundRuns:
    """Find all runs. A run that its suite no longer lists is left out, with a warning."""
    root = source.resolve()
    folders, in_suites = set(), []
    benchmarks = list(root.parents)[: _RUN_DEPTH - 1]  # The source may lie inside a benchmark.

    def as_given(folder: Path) -> Path:
        return source / folder.relative_to(root)

    for below_source, files in _walk(source):
        if _is_a_backup(below_source):
            continue
        folder = root / below_source.relative_to(source)
        if files & {RECORD_FILE, "metrics.csv", ERROR_FILE} or files >= {"config.yaml", LOCK}:
            folders.add(folder)
        if files & {LIST_FILE, SPARE_LIST_FILE}:
            benchmarks.append(folder)
    for benchmark in sorted(benchmarks):
        listed = [folder for folder in _listed_runs(benchmark) if folder.is_relative_to(root)]
        # The suite lists no run inside `source`. The user has asked for this folder, so keep its
        # runs.
        if not listed:
            continue
        in_place = {f for f in folders if benchmark in f.parents[_RUN_DEPTH - 1 : _RUN_DEPTH]}
        dropped = in_place.difference(listed)
        if names := [str(as_given(f)) for f in sorted(dropped) if (f / RECORD_FILE).exists()]:
            warn(f"Left out, as their suite no longer lists them: {', '.join(names)}.")
        folders -= dropped
        in_suites += listed
    everything = sorted(folders.union(in_suites))
    return FoundRuns([*map(as_given, everything)], [*map(as_given, in_suites)])


def name_of_run(record: RunRecord) -> RunName | None:
    """Name a run by its record's labels, or else by its game and its algorithm."""
    task, algorithm = record.labels.task or record.game, record.labels.algorithm or record.algorithm
    return RunName(task, algorithm, record.seed) if task and algorithm else None


def planned_runs(
    records: Mapping[Path, RunRecord], listed: Collection[Path]
) -> dict[Path, RunName]:
    """Work out the task, algorithm and seed of each folder's run, where that is possible.

    Args:
        records: The record in each folder. It is empty if the run failed early or never started.
        listed: The folders that a benchmark lists.
    """
    names = {folder: name for folder, each in records.items() if (name := name_of_run(each))}
    finished = {
        names[folder][:2]: record.config
        for folder, record in records.items()
        if record.is_finished and record.config and folder in names
    }
    labels_in: dict[Path, set[tuple[str, str]]] = {}
    for folder, name in names.items():
        if _seed_in_name(folder) is not None:
            labels_in.setdefault(folder.parent, set()).add(name[:2])

    planned = {}
    for folder, record in records.items():
        if record.is_finished or folder in listed:
            name = names.get(folder)
        else:
            config = record.config or _config_in(folder)
            name = names.get(folder) or (_name_by_config(config, finished) if config else None)
            if config and not (name and _is_seed_of(config, finished.get(name[:2], config))):
                continue  # This is an abandoned run with other settings, and not a missing seed.
        if not name and (seed := _seed_in_name(folder)) is not None:
            if len(siblings := labels_in.get(folder.parent, set())) == 1:
                name = RunName(*min(siblings), seed)
            elif folder in listed:
                name = RunName(folder.parent.parent.name, folder.parent.name, seed)
        if name:
            planned[folder] = name
    return planned


def _is_a_backup(folder: Path) -> bool:
    """Tell whether a folder only holds files that a run has replaced, such as an earlier curve."""
    is_named_so = re.fullmatch(r"backup-[0-9]+", folder.name) is not None
    return is_named_so and not (folder / RECORD_FILE).exists()


def _seed_in_name(folder: Path) -> int | None:
    found = re.fullmatch(r"seed-([0-9]+)", folder.name)
    return int(found[1]) if found else None


def _config_in(folder: Path) -> Config | None:
    with contextlib.suppress(InputError, OSError):  # Another program's config does not count.
        return load(folder / "config.yaml")
    return None


def _is_seed_of(config: Config, experiment: Config) -> bool:
    return not KnownSettings.of(config).difference(KnownSettings.of(experiment), OF_AN_EXPERIMENT)


def _name_by_config(config: Config, finished: Mapping[tuple[str, str], Config]) -> RunName | None:
    """Work out the name of a run that has no record.

    The run takes the labels of a finished run whose config differs only in the seed. If there is no
    such run, the labels in its own config are used.
    """
    own = config.labels
    fitting = [
        labels
        for labels, other in finished.items()
        if own.algorithm in (None, labels[1]) and own.task in (None, other.labels.task)
        if _is_seed_of(config, other)
    ]
    fitting += [(own.task, own.algorithm)] if own.task and own.algorithm else []
    return RunName(*fitting[0], config.seed) if fitting else None


def _walk(source: Path) -> Iterator[tuple[Path, set[str]]]:
    """Yield each folder once, with the names of its files, however many links lead to it."""
    seen = set()
    walk = os.walk(source, onerror=lambda error: warn(f"Not read: {error}"), followlinks=True)
    for name, below, files in walk:
        if (folder := Path(name)).resolve() in seen:
            below.clear()
            continue
        seen.add(folder.resolve())
        for file in sorted(files):
            if (folder / file).is_symlink() and not (folder / file).exists():
                warn(f"Left out, as the link leads nowhere: {folder / file}.")
        yield folder, set(files)


def _listed_runs(benchmark: Path) -> list[Path]:
    try:
        return read_planned_runs(benchmark)
    except InputError as error:
        warn(f"Runs that never started cannot be counted: {error}")
        return []
