"""Finished runs, read from their folders or from a report's `runs.json`.

docs/benchmarking.md has the formats.
"""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, suggestion
from dicegym.common.files import MAX_RESULT_BYTES, packaged, read_json
from dicegym.common.schema import validate
from dicegym.common.text import read_text

FORMAT = 1


class Run(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    task: str
    algorithm: str
    seed: int = Field(ge=0)
    measure: str
    """What `curve` holds."""
    steps: list[float] = Field(min_length=1)
    curve: list[float]
    seconds: list[float] | None = None
    optimum: float | None = None
    """The most that `curve` can be."""
    exploitability: float | None = None
    illegal_rate: float | None = None

    @model_validator(mode="after")
    def _in_step(self) -> "Run":
        for clock in (self.steps, self.seconds or self.steps):
            if len(clock) != len(self.curve) or clock != sorted(clock):
                raise InputError("its evaluations must be in the order of steps and seconds")
        return self

    @property
    def possible(self) -> tuple[float, float]:
        """The bounds of `curve`."""
        if self.measure.startswith("win share"):
            return 0.0, 1.0
        return -np.inf, np.inf if self.optimum is None else self.optimum

    @property
    def score(self) -> float | None:
        """At the end, on the scale where 1 is perfect or winning every game, if there is one."""
        if self.exploitability is not None:
            return 1 - self.exploitability
        best = self.possible[1]
        return self.curve[-1] / best if 0 < best < np.inf else None


def published() -> dict[str, Path]:
    """The results that ship with the built-in suites."""
    return packaged("configs/suites/*.json")


def as_json(runs: Iterable[Run]) -> str:
    """`runs.json`, with a run on each line. It leaves out times, which hold for one machine."""
    lines = ",\n".join(run.model_dump_json(exclude={"seconds"}, exclude_none=True) for run in runs)
    return f'{{"format": {FORMAT}, "runs": [\n{lines}\n]}}\n'


def read_runs(sources: Iterable[Path]) -> tuple[list[Run], int]:
    """The finished runs, and the count of the unfinished ones."""
    files = {path.resolve(): path for source in sources for path in _files(source)}
    runs: dict[tuple[str, str, int], Run] = {}
    unfinished = 0
    for path in files.values():
        for run in _runs_in(path):
            if run is None:
                unfinished += 1
            elif runs.setdefault((run.task, run.algorithm, run.seed), run) is not run:
                raise InputError(
                    f"{path} has a second run of {run.algorithm} on {run.task} with seed "
                    f"{run.seed}: tell them apart by the labels in run.json"
                )
    if not runs:
        raise InputError("none of the runs is finished")
    return [runs[key] for key in sorted(runs)], unfinished


def _files(source: Path) -> list[Path]:
    path = source.expanduser()
    if path.is_file():
        return [path]
    if summaries := sorted(path.rglob("run.json")):
        return summaries
    if str(source).lower() in published():
        return [published()[str(source).lower()]]
    raise InputError(
        f"there is no run.json in or below {source}, and it is not a suite with published "
        f"results{suggestion(source, published())}"
    )


def _runs_in(path: Path) -> Iterator[Run | None]:
    data = read_json(path, FORMAT)
    try:
        if "runs" in data:
            yield from (validate(Run, run) for run in checks.items("runs", data["runs"]))
        else:
            yield _read_run(data, path.parent) if data.get("status") == "finished" else None
    except (ValueError, AttributeError, TypeError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _number(name: str, value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise invalid_value(name, value, "a number, such as 0.5")


def _read_run(summary: dict[str, Any], folder: Path) -> Run:
    labels, final = summary.get("labels") or {}, summary.get("evaluation") or {}
    task = labels.get("task") or summary.get("game")
    algorithm = labels.get("algorithm") or summary.get("algorithm")
    if not task or not algorithm:
        raise InputError("run.json needs labels with a task and an algorithm")
    column = _read_metrics(folder / "metrics.csv")
    if "optimum" in final:
        optimum = _number("optimum", final["optimum"])
        measure, curve = "expected score", [optimum - regret for regret in column("regret")]
    elif final.get("opponent"):
        measure, curve = f"win share against {final['opponent']}", column("win_share")
    else:
        measure, curve = "mean score", column("mean_score")
    steps, seconds = column("steps"), column("seconds")
    start = seconds[0] if steps[0] == 0 else 0  # Compiling and loading differ from run to run.
    run = {
        "task": str(task),
        "algorithm": str(algorithm),
        "seed": summary.get("seed", 0),
        "measure": measure,
        "steps": steps,
        "curve": [round(value, 6) for value in curve],
        "seconds": [second - start for second in seconds],
        "illegal_rate": summary.get("illegal_rate"),
    }
    return validate(Run, run | {key: final.get(key) for key in ("optimum", "exploitability")})


def _read_metrics(path: Path) -> Callable[[str], list[float]]:
    text = read_text(path, MAX_RESULT_BYTES).strip()
    delimiter = max(",;\t", key="".join(text.splitlines()[:1]).count)
    lines = [
        row
        for row in csv.reader(io.StringIO(text, None), delimiter=delimiter)
        if "".join(row).strip()
    ]
    if len(lines) < 2:
        raise InputError("metrics.csv needs a header and at least one row")
    header, rows = [name.strip().lower() for name in lines[0]], list(enumerate(lines[1:], 1))

    def column(name: str) -> list[float]:
        if header.count(name) != 1:
            raise InputError(f"metrics.csv needs one column {name} in its first row")
        for number, row in rows:
            if len(row) != len(header):
                raise InputError(
                    f"row {number} of metrics.csv has {len(row)} cells, not {len(header)}"
                )
        place = header.index(name)
        return [_number(f"{name} in row {n} of metrics.csv", row[place]) for n, row in rows]

    return column
