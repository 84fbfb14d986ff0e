"""Finished runs, read from their folders or from a report's `runs.json`.

docs/benchmarking.md has the formats.
"""

import csv
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, suggestion
from dicegym.common.files import packaged, read_json
from dicegym.common.notices import collecting, warn
from dicegym.common.schema import keyed, validate
from dicegym.common.text import interpret
from dicegym.common.yaml import read_yaml
from .configs import stored_config, suite_config
from .folders import run_folders
from .metrics_csv import read_metrics
from .run import Run

FORMAT = 1
Remarks = dict[str, list[str]]
"""The run folders that each remark holds for, so that a hundred seeds share one warning."""


def published() -> dict[str, Path]:
    """The results that ship with the built-in suites."""
    return packaged("configs/suites/*.json")


def as_json(runs: Iterable[Run], warnings: Sequence[str] = ()) -> str:
    """`runs.json`, with a run on each line. It leaves out times, which hold for one machine."""
    lines = ",\n".join(run.model_dump_json(exclude={"seconds"}, exclude_none=True) for run in runs)
    caveats = f'"warnings": {json.dumps(warnings)}, ' if warnings else ""
    return f'{{"format": {FORMAT}, {caveats}"runs": [\n{lines}\n]}}\n'


def read_runs(sources: Iterable[Path]) -> tuple[list[Run], list[str]]:
    """The finished runs, and the warnings about them and about those that are left out."""
    runs: dict[tuple[str, str, int], Run] = {}
    remarks: Remarks = defaultdict(list)
    with collecting() as warnings:
        files = {path.resolve(): path for source in sources for path in _files(source)}
        for path in files.values():
            for run in _runs_in(path, remarks):
                if runs.setdefault((run.task, run.algorithm, run.seed), run) is not run:
                    raise InputError(
                        f"{path} has a second run of {run.algorithm} on {run.task} with seed "
                        f"{run.seed}: tell them apart by the labels in run.json"
                    )
        sentences = [f"{', '.join(folders)}: {remark}" for remark, folders in remarks.items()]
        if not runs:
            raise InputError(". ".join(["none of the runs is finished", *sentences[:1]]))
        for sentence in sentences:
            warn(sentence)
    return [runs[key] for key in sorted(runs)], warnings


def _files(source: Path) -> list[Path]:
    path = source.expanduser()
    if path.is_file():
        return [path]
    if path.is_dir() and (folders := run_folders(path)):
        return [folder / "run.json" for folder in folders]
    if str(source).lower() in published():
        return [published()[str(source).lower()]]
    raise InputError(
        f"there is no run.json in or below {source}, and it is not a suite with published "
        f"results{suggestion(source, published())}"
    )


def _runs_in(path: Path, remarks: Remarks) -> list[Run]:
    data = read_json(path, FORMAT) if path.exists() else None
    try:
        data = data and keyed(data)
        if data and "runs" in data:
            for sentence in _warnings_in(data):
                warn(sentence)
            return _listed_runs(checks.items("runs", data["runs"]), path)
        if reason := _why_left_out(data, path.parent):
            remarks[f"left out, {reason}."].append(str(path.parent))
            return []
        assert data
        run, caveats = _read_run(data, path.parent)
        for caveat in caveats:
            remarks[caveat].append(str(path.parent))
        return [run]
    except (ValueError, AttributeError, TypeError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _warnings_in(data: dict[str, Any]) -> list[str]:
    given = data.get("warnings") or []
    return [str(each) for each in (given if isinstance(given, list) else [given])]


def _listed_runs(listed: Sequence[Any], path: Path) -> list[Run]:
    """Published runs get their configs from the suite that stands beside them."""
    if path.resolve() in [each.resolve() for each in published().values()]:
        suite = interpret(read_yaml(path.resolve().with_suffix(".yaml")))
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


def _number(name: str, value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise invalid_value(name, value, "a number, such as 0.5")


def _read_run(summary: dict[str, Any], folder: Path) -> tuple[Run, list[str]]:
    """The run, and its caveats."""
    labels, final = (
        keyed(checks.mapping(key, summary.get(key) or {})) for key in ("labels", "evaluation")
    )
    task = labels.get("task") or summary.get("game")
    algorithm = labels.get("algorithm") or summary.get("algorithm")
    if not task or not algorithm:
        raise InputError("run.json needs labels with a task and an algorithm")
    if final.get("optimum") is not None:
        measure, column = "expected score", "regret"
    elif final.get("opponent"):
        measure, column = f"win share against {str(final['opponent']).strip()}", "win_share"
    else:
        measure, column = "mean score", "mean_score"
    steps, seconds, curve = read_metrics(folder / "metrics.csv", column)
    caveats = _warnings_in(summary)
    if isinstance(end := summary.get("steps"), int | float) and end > steps[-1]:
        # A spreadsheet that has the file open keeps a run from writing to it.
        caveat = f"metrics.csv ends at step {steps[-1]:,.0f} of {end:,.0f}"
        if column in final:
            caveats.append(f"{caveat}, so the last evaluation is taken from run.json.")
            steps.append(end)
            seconds.append(max(seconds[-1], _number("seconds", summary.get("seconds", 0))))
            curve.append(_number(column, final[column]))
        else:
            caveats.append(f"{caveat}, so its last row may not be the run's result.")
    if column == "regret":
        curve = [_number("optimum", final["optimum"]) - regret for regret in curve]
    start = seconds[0] if steps[0] == 0 else 0  # Compiling and loading differ from run to run.
    run = {
        "task": str(task),
        "algorithm": str(algorithm),
        "seed": summary.get("seed", 0),
        "measure": measure,
        "steps": steps,
        "curve": [round(value, 6) for value in curve],
        "seconds": [second - start for second in seconds],
        "optimum": final.get("optimum"),
        "exploitability": final.get("exploitability"),
        "illegal_rate": summary.get("illegal_rate"),
        "config": stored_config(summary.get("config"), folder),
    }
    return validate(Run, run), caveats
