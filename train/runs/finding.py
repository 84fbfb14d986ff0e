"""Finding the runs in or below a folder, with the help of the lists that benchmarks keep."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.files import LOCK, read_json
from dicegym.common.notices import warn
from .record import RECORD_FILE

LIST_FORMAT = 1
LIST_FILE = "suite.json"
"""In a benchmark's folder, it lists the folders of the suite's runs."""
ERROR_FILE = "error.txt"
_RUN_DEPTH = 3  # A benchmark's runs are in TASK/ALGORITHM/SEED.


class FoundRuns(NamedTuple):
    folders: list[Path]
    """Those that hold a run, finished or not, and those that a benchmark has yet to make."""
    listed: list[Path]
    """Those of them that benchmarks list, in the order of their suites."""


def find_runs(source: Path) -> FoundRuns:
    """Find all runs but those that their suite no longer lists, which a warning names."""
    folders, in_suites = [], []
    benchmarks = list(source.parents)[: _RUN_DEPTH - 1]  # The source may be a part of one.
    for folder, files in _walk(source):
        if files & {RECORD_FILE, "metrics.csv", ERROR_FILE} or files >= {"config.yaml", LOCK}:
            folders.append(folder)
        if LIST_FILE in files:
            benchmarks.append(folder)
    for benchmark in sorted(benchmarks):
        listed = [folder for folder in _listed_runs(benchmark) if folder.is_relative_to(source)]
        if not listed:  # The user has asked for the very runs that the suite has dropped.
            continue
        in_place = {f for f in folders if benchmark in f.parents[_RUN_DEPTH - 1 : _RUN_DEPTH]}
        dropped = in_place.difference(listed)
        if names := [str(folder) for folder in sorted(dropped) if (folder / RECORD_FILE).exists()]:
            warn(f"Left out, as their suite no longer lists them: {', '.join(names)}.")
        folders = [folder for folder in folders if folder not in dropped]
        in_suites += listed
    return FoundRuns(sorted({*folders, *in_suites}), in_suites)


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
    if not (path := benchmark / LIST_FILE).is_file():
        return []
    try:
        runs = checks.items(f"runs in {path}", read_json(path, LIST_FORMAT).get("runs"))
    except InputError as error:
        warn(f"Missing runs cannot be named: {error}")
        return []
    return [benchmark / str(run) for run in runs]
