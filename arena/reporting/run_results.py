"""Finished runs, read from their folders or from a report's `runs.json`.

docs/reports.md has the formats.
"""

import csv
import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dicegym.common import checks
from dicegym.common.errors import InputError, suggestion
from dicegym.common.files import packaged, read_json
from dicegym.common.notices import collecting, warn
from dicegym.common.schema import keyed, validate
from .comparison import check_one_suite
from .configs import built_in_suites, suite_config
from .folders import folders_and_listed
from .run import Run
from .run_files import read_run, warnings_in
from .selection import Selection

FORMAT = 1


class _Found(NamedTuple):
    path: Path
    run: Run | None
    """None if it is left out."""
    remarks: Sequence[str] = ()


def published() -> dict[str, Path]:
    """The results that ship with the built-in suites."""
    return packaged("configs/suites/*.json")


def as_json(runs: Iterable[Run], warnings: Sequence[str] = ()) -> str:
    """`runs.json`, with a run on each line. It leaves out times, which hold for one machine."""
    lines = ",\n".join(run.model_dump_json(exclude={"seconds"}, exclude_none=True) for run in runs)
    caveats = f'"warnings": {json.dumps(warnings)}, ' if warnings else ""
    return f'{{"format": {FORMAT}, {caveats}"runs": [\n{lines}\n]}}\n'


def read_runs(
    sources: Iterable[Path], selection: Selection | None = None
) -> tuple[list[Run], list[str]]:
    """The finished runs, and the warnings about them and about those that are left out.

    `selection` picks among them, and learns the order in which the sources name them.
    """
    selection = selection or Selection()
    runs: dict[tuple[str, str, int], Run] = {}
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


def _with_like_times(runs: list[Run]) -> list[Run]:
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
        paths = {folder: (folder / "run.json").resolve() for folder in listed}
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
            if suite := _published_suite(path):
                for names in itertools.product(suite["tasks"], suite["algorithms"]):
                    selection.meet(*names)
            for run in (each.run for each in found[path.resolve()] if each.run):
                selection.meet(run.task, run.algorithm)

    def is_wanted(path: Path, run: Run | None) -> bool:
        names = (run.task, run.algorithm) if run else planned.get(path)
        return names is None or selection.wants(*names)

    selection.check_known()
    return [
        each for path, of_file in found.items() for each in of_file if is_wanted(path, each.run)
    ]


def _files(source: Path) -> tuple[list[Path], list[Path]]:
    """A source's files, and the run folders that its suites list."""
    path = source.expanduser()
    if path.is_file():
        return [path], []
    folders, listed = folders_and_listed(path) if path.is_dir() else ([], [])
    if folders:
        return [folder / "run.json" for folder in folders], listed
    if str(source).lower() in published():
        return [published()[str(source).lower()]], []
    raise InputError(
        f"there is no run.json in or below {source}, and it is not a suite with published "
        f"results{suggestion(source, published())}"
    )


def _runs_in(path: Path) -> list[_Found]:
    data = read_json(path, FORMAT) if path.exists() else None
    try:
        data = data and keyed(data)
        if data and "runs" in data:
            for sentence in warnings_in(data):
                warn(sentence)
            runs = _listed_runs(checks.items("runs", data["runs"]), path)
            return [_Found(path, run) for run in runs]
        if reason := _why_left_out(data, path.parent):
            return [_Found(path, None, [f"left out, {reason}."])]
        assert data
        return [_Found(path, *read_run(data, path.parent))]
    except (ValueError, AttributeError, TypeError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _published_suite(results: Path) -> Any:
    """The suite that stands beside published results, or None for other files."""
    if results.resolve() not in _published_files():
        return None
    return built_in_suites()[results.resolve().stem]


@functools.cache
def _published_files() -> set[Path]:
    return {path.resolve() for path in published().values()}


def _listed_runs(listed: Sequence[Any], path: Path) -> list[Run]:
    """Published runs get their configs from the suite that stands beside them."""
    if suite := _published_suite(path):
        configs = [suite_config(suite, run["task"], run["algorithm"]) for run in listed]
        listed = [
            run | {"config": config, "published": path.resolve().stem}
            for run, config in zip(listed, configs, strict=True)
        ]
    return [validate(Run, run) for run in listed]


def _why_left_out(summary: dict[str, Any] | None, folder: Path) -> str | None:
    status = str((summary or {}).get("status")).strip().lower()
    if status == "finished":
        return None
    if (folder / "error.txt").exists():
        return "as the run failed (see its error.txt)"
    if summary:
        given = repr(status) if summary.get("status") else "missing"
        return f"as the status in run.json is {given}, not 'finished'"
    return "as there is no run.json" if folder.exists() else "as the run has not started"
