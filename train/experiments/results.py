"""Where an experiment's results go, and their flat rows for a data frame."""

import itertools
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dicegym.common.errors import invalid_value
from dicegym.train.runs.config import Config
from dicegym.train.runs.run_folder import RunFolder

Row = dict[str, Any]
_STATUS = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed"}


def results_folder(out: object, source: object, prefix: str, unnamed: str) -> Path:
    """`out`, or else a folder in `runs/` that is named after a preset or a file.

    A mapping has no name to tell it from another, so it gets a new folder.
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
    """All have the same keys. What a failed run left is no result, so it shows no figures."""
    rows = []
    for folder, config in runs.items():
        labels, has_failed = config.labels, str(folder) in failed
        summary = {} if has_failed else RunFolder(folder).summary()
        row: Row = {"task": labels.task, "algorithm": labels.algorithm, "seed": config.seed}
        row["status"] = "failed" if has_failed else summary.get("status")
        row |= {key: summary.get(key) for key in ("steps", "seconds")}
        swept = _cells(labels.sweep.values if labels.sweep else {})
        row |= {f"swept {key}" if key in row else key: value for key, value in swept.items()}
        rows.append(row | _figures(summary.get("evaluation", {})))
    blank = dict.fromkeys(key for row in rows for key in row)
    return [
        blank | row | {"folder": str(folder), "error": failed.get(str(folder))}
        for folder, row in zip(runs, rows, strict=True)
    ]


def trial_rows(trials: Iterable[Any]) -> list[Row]:
    """A pruned trial's last value is from part of its budget, so it shows none."""
    return [
        {
            "trial": trial.number,
            "status": _STATUS[trial.state.name],
            "value": trial.value if trial.state.name == "COMPLETE" else None,
            **_cells(trial.params),
            "error": trial.user_attrs.get("error"),
        }
        for trial in trials
    ]


def _cells(settings: Mapping[str, Any]) -> Row:
    """Lists and mappings as JSON text, by which a data frame can group."""
    return {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in settings.items()}


def _figures(evaluation: Mapping[str, Any], prefix: str = "") -> Row:
    """An evaluation in run.json, under the names of metrics.csv."""
    row: Row = {}
    for name, value in evaluation.items():
        if name == "extra":
            for extra, figures in value.items():
                row |= _figures(figures, f"{extra}/")
        elif (stem := name.removesuffix("_ci")) != name:
            row[f"{prefix}{stem}_low"], row[f"{prefix}{stem}_high"] = value or (None, None)
        else:
            row[prefix + name] = value
    return row
