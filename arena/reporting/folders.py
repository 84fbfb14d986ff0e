"""Finding the runs in a folder, and naming what looks like a run and cannot be reported."""

import os
from collections.abc import Iterator
from pathlib import Path

from dicegym.common import checks
from dicegym.common.errors import InputError
from dicegym.common.files import LOCK, read_json
from dicegym.common.notices import warn

_SUITE_FORMAT = 1
_SUITE_DEPTH = 2  # A source may be a task's folder in a benchmark's, or an algorithm's.


def run_folders(source: Path) -> list[Path]:
    """Those that hold a run, finished or not, and those that a benchmark has yet to make."""
    return folders_and_listed(source)[0]


def folders_and_listed(source: Path) -> tuple[list[Path], list[Path]]:
    """`run_folders`, and those of them that suites list, in the suites' order."""
    folders, benchmarks = [], list(source.parents)[:_SUITE_DEPTH]
    in_suites: list[Path] = []
    for folder, files in _walk(source):
        if files & {"run.json", "metrics.csv", "error.txt"} or files >= {"config.yaml", LOCK}:
            folders.append(folder)
        if "suite.json" in files:
            benchmarks.append(folder)
    for benchmark in sorted(benchmarks):
        if (listed := _suites_runs(benchmark)) is None:
            continue
        in_source = [folder for folder in listed if folder.is_relative_to(source)]
        if not in_source:  # The user has asked for the folder of runs that the suite has dropped.
            continue
        dropped = [f for f in folders if f.is_relative_to(benchmark) and f not in listed]
        dropped = [f for f in dropped if len(f.relative_to(benchmark).parts) == _SUITE_DEPTH + 1]
        if names := [str(folder) for folder in dropped if (folder / "run.json").exists()]:
            warn(f"Left out, as their suite no longer lists them: {', '.join(names)}.")
        folders = [folder for folder in folders if folder not in dropped]
        in_suites += in_source
    return sorted({*folders, *in_suites}), in_suites


def _walk(source: Path) -> Iterator[tuple[Path, set[str]]]:
    """Each folder once, with the names of its files. Links are followed, after all else."""
    seen, roots = set(), [source]
    for root in roots:
        for name, below, files in os.walk(root, onerror=lambda error: warn(f"Not read: {error}")):
            if (folder := Path(name)).resolve() in seen:
                below.clear()
                continue
            seen.add(folder.resolve())
            roots += [folder / each for each in sorted(below) if (folder / each).is_symlink()]
            for link in sorted(folder / file for file in files):
                if link.is_symlink() and not link.exists():
                    warn(f"Left out, as the link leads nowhere: {link}.")
            yield folder, set(files)


def _suites_runs(benchmark: Path) -> dict[Path, None] | None:
    if not (path := benchmark / "suite.json").is_file():
        return None
    try:
        runs = checks.items(f"runs in {path}", read_json(path, _SUITE_FORMAT).get("runs"))
    except InputError as error:
        warn(f"Missing runs cannot be named: {error}")
        return None
    return dict.fromkeys(benchmark / str(run) for run in runs)
