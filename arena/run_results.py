"""Finished runs, read from their `run.json` and `metrics.csv`. docs/benchmarking.md has both."""

import csv
import io
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..agents.files import read_text
from ..envs import checks
from ..envs.jit import Array

FORMAT = 1
_MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Run:
    task: str
    algorithm: str
    seed: int
    measure: str
    """What `curve` holds."""
    optimum: float | None
    """The most that `curve` can be."""
    steps: Array
    seconds: Array
    curve: Array
    exploitability: float | None
    score: float | None
    """At the end, on the scale where 1 is perfect or winning every game, if the task has one."""

    @property
    def possible(self) -> tuple[float, float]:
        """The bounds of `curve`."""
        if self.measure.startswith("win share"):
            return 0.0, 1.0
        return -np.inf, np.inf if self.optimum is None else self.optimum


def read_runs(folders: Iterable[Path]) -> tuple[list[Run], list[Path]]:
    """The finished runs in and below the folders, and the folders of the unfinished ones."""
    found: dict[Path, Path] = {}
    for folder in folders:
        summaries = sorted(folder.expanduser().rglob("run.json"))
        if not summaries:
            raise ValueError(f"there is no run.json in or below {folder}")
        found |= {
            path.resolve(): path.parent for path in summaries if path.parent.suffix != ".partial"
        }
    runs: dict[tuple[str, str, int], Run] = {}
    unfinished = []
    for folder in found.values():
        try:
            run = _read_run(folder)
        except (ValueError, TypeError, AttributeError, RecursionError, csv.Error) as error:
            raise ValueError(f"{folder}: {error}") from None
        if run is None:
            unfinished.append(folder)
        elif runs.setdefault((run.task, run.algorithm, run.seed), run) is not run:
            raise ValueError(
                f"{folder} is a second run of {run.algorithm} on {run.task} with seed {run.seed}: "
                "tell them apart by the labels in run.json"
            )
    if not runs:
        raise ValueError("none of the runs is finished")
    return sorted(runs.values(), key=lambda run: run.seed), unfinished


def _number(name: str, value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError):
        pass
    raise checks.refusal(name, value, "a number, such as 0.5")


def _read_run(folder: Path) -> Run | None:
    try:
        summary = json.loads(read_text(folder / "run.json", _MAX_BYTES))
    except json.JSONDecodeError as error:
        raise ValueError(f"run.json is not JSON: {error}") from None
    checks.integer("format in run.json", summary.get("format"), FORMAT, FORMAT)
    if summary.get("status") != "finished":
        return None
    labels, final = summary.get("labels") or {}, summary.get("evaluation") or {}
    task, algorithm = (
        labels.get("task") or summary.get("game"),
        labels.get("algorithm") or summary.get("algorithm"),
    )
    if not task or not algorithm:
        raise ValueError("run.json needs labels with a task and an algorithm")
    column = _read_metrics(folder)
    optimum = exploitability = score = None
    if "optimum" in final:
        optimum = _number("optimum", final["optimum"])
        measure, curve = "expected score", optimum - column("regret")
        score = float(curve[-1] / optimum) if optimum > 0 else None
    elif final.get("opponent"):
        measure, curve = f"win share against {final['opponent']}", column("win_share")
        score = float(curve[-1])
    else:
        measure, curve = "mean score", column("mean_score")
    if "exploitability" in final:
        exploitability = _number("exploitability", final["exploitability"])
        score = 1 - exploitability
    seed = checks.integer("seed in run.json", summary.get("seed"), 0)
    steps, seconds = column("steps"), column("seconds")
    if (np.diff(steps) < 0).any() or (np.diff(seconds) < 0).any():
        raise ValueError("the rows of metrics.csv must be in the order of steps and seconds")
    if steps[0] == 0:  # Compiling and loading come before it, and differ from run to run.
        seconds = seconds - seconds[0]
    return Run(
        str(task),
        str(algorithm),
        seed,
        measure,
        optimum,
        steps,
        seconds,
        curve,
        exploitability,
        score,
    )


def _read_metrics(folder: Path) -> Callable[[str], Array]:
    text = read_text(folder / "metrics.csv", _MAX_BYTES).strip()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    lines = [
        row for row in csv.reader(io.StringIO(text), delimiter=delimiter) if "".join(row).strip()
    ]
    if len(lines) < 2:
        raise ValueError("metrics.csv needs a header and at least one row")
    header = [name.strip().lower() for name in lines[0]]

    def column(name: str) -> Array:
        if header.count(name) != 1:
            raise ValueError(f"metrics.csv needs one column {name}")
        for number, row in enumerate(lines[1:], 1):
            if len(row) != len(header):
                raise ValueError(
                    f"row {number} of metrics.csv has {len(row)} cells, not {len(header)}"
                )
        cells = enumerate((row[header.index(name)] for row in lines[1:]), 1)
        return np.array([_number(f"{name} in row {n} of metrics.csv", cell) for n, cell in cells])

    return column
