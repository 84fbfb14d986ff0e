"""Choosing the folder of a benchmark or a study, and listing results as rows for a data frame."""

import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path

from dicegym.common.errors import invalid_value
from dicegym.experiments.flat_rows import with_equal_keys
from dicegym.train.config.config import Config
from dicegym.train.results.record import EvaluationResult, RunRecord
from .run_status import run_status

Row = dict[str, object]


def results_folder(out: object, source: object, prefix: str, unnamed: str) -> Path:
    """Return `out` if it is given, or else a folder in `runs/` that is named after `source`.

    For a preset or a file, the folder's name is `prefix` followed by the source's name. A mapping
    has no name, so it gets a new folder called `unnamed`, with a number added if that one exists.
    """
    if isinstance(out, str | os.PathLike):
        return Path(out).expanduser()
    if out is not None:
        raise invalid_value("out", out, "a folder's path")
    if isinstance(source, str | os.PathLike):
        return Path("runs", prefix + Path(source).stem)
    names = itertools.chain([unnamed], (f"{unnamed}-{number}" for number in itertools.count(2)))
    return next(Path("runs", name) for name in names if not Path("runs", name).exists())


def run_rows(runs: Mapping[Path, Config], failed: Mapping[str, str]) -> list[Row]:
    """Make a row for each run, all with the same keys. Only a finished run's row has results."""
    rows = []
    for folder, config in runs.items():
        labels, status = config.labels, "failed" if str(folder) in failed else run_status(folder)
        record = RunRecord.in_folder(folder) if status == "finished" else RunRecord()
        row: Row = {"task": labels.task, "algorithm": labels.algorithm, "seed": config.seed}
        row |= {"status": status, "steps": record.steps, "seconds": record.seconds}
        swept = as_cells(labels.sweep.values if labels.sweep else {})
        row |= {f"swept {key}" if key in row else key: value for key, value in swept.items()}
        rows.append(row | _figures(record.evaluation))
    return [
        row | {"folder": str(folder), "error": failed.get(str(folder))}
        for folder, row in zip(runs, with_equal_keys(rows, None), strict=True)
    ]


def as_cells(settings: Mapping[str, object]) -> Row:
    """Write lists and mappings as JSON text, so that a data frame can group by them."""
    return {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in settings.items()}


def _figures(result: EvaluationResult) -> Row:
    """Return an evaluation's results under their column names in metrics.csv.

    The opponent and the optimal score of the main evaluation and of each extra one are added.
    """
    row: Row = {}
    for prefix, each in {"": result, **{f"{k}/": v for k, v in result.extra.items()}}.items():
        row[f"{prefix}opponent"] = each.opponent
        row |= {} if each.optimum is None else {f"{prefix}optimum": each.optimum}
    return row | result.columns()
