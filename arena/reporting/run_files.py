"""One finished run, from its `run.json` and `metrics.csv`."""

import math
from pathlib import Path
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.schema import keyed, validate
from .configs import stored_config
from .metrics_csv import MetricsFile
from .run import Run

Data = dict[str, Any]


def warnings_in(data: Data) -> list[str]:
    given = data.get("warnings") or []
    return [str(each) for each in (given if isinstance(given, list) else [given])]


def read_run(summary: Data, folder: Path) -> tuple[Run, list[str]]:
    """The run, and its caveats."""
    labels, final = (
        keyed(checks.mapping(key, summary.get(key) or {})) for key in ("labels", "evaluation")
    )
    task = labels.get("task") or summary.get("game")
    algorithm = labels.get("algorithm") or summary.get("algorithm")
    if not task or not algorithm:
        raise InputError("run.json needs labels with a task and an algorithm")
    measure, column = _measure(final)
    file = MetricsFile(folder / "metrics.csv", column)
    steps, seconds, curve = list(file.steps), list(file.seconds), list(file.curve)
    caveats = warnings_in(summary)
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
    start = seconds[0] if steps[0] == 0 else 0  # Compiling and loading differ from run to run.
    config = stored_config(summary.get("config"), folder)
    config_labels = (config or {}).get("labels")
    run = {
        "task": str(task),
        "algorithm": str(algorithm),
        "seed": summary.get("seed", 0),
        "measure": measure,
        "steps": steps,
        "curve": [_as_measure(value, final) for value in curve],
        "seconds": [second - start for second in seconds],
        "games": _games(file, steps, caveats),
        "optimum": final.get("optimum"),
        "exploitability": final.get("exploitability"),
        "exploitability_curve": _exploitabilities(file, caveats),
        "illegal_rate": summary.get("illegal_rate"),
        "metrics": _own_metrics(summary.get("metrics") or [], file, caveats) or None,
        "extra": _extras(final.get("extra") or {}, file, steps[-1], caveats) or None,
        "sweep": config_labels.get("sweep") if isinstance(config_labels, dict) else None,
        "config": config,
        "digests": summary.get("digests"),
    }
    return validate(Run, run), caveats


def _number(name: str, value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise invalid_value(name, value, "a number, such as 0.5")


def _measure(evaluation: Data) -> tuple[str, str]:
    """What a report calls it, and the column that it comes from."""
    if evaluation.get("optimum") is not None:
        return "expected score", "regret"
    if evaluation.get("opponent"):
        return f"win share against {str(evaluation['opponent']).strip()}", "win_share"
    return "mean score", "mean_score"


def _as_measure(cell: float, evaluation: Data) -> float:
    optimum = evaluation.get("optimum")
    return round(cell if optimum is None else _number("optimum", optimum) - cell, 6)


def _optional(file: MetricsFile, name: str, caveats: list[str]) -> tuple[list[float], list[Any]]:
    """The run's result holds without this column, so one that cannot be read is only named."""
    try:
        steps, values = file.sparse(name) if file.has(name) else ([], [])
        if None in values:
            raise InputError("it has NaN or infinity")
    except InputError as error:
        caveats.append(f"the column {name} is left out: {error}.")
        return [], []
    return steps, values


def _games(file: MetricsFile, steps: list[float], caveats: list[str]) -> list[float] | None:
    known, games = _optional(file, "games_played", caveats)
    return games if known == steps else None


def _exploitabilities(file: MetricsFile, caveats: list[str]) -> Data | None:
    steps, values = _optional(file, "exploitability", caveats)
    return {"steps": steps, "values": values} if steps else None


def _own_metrics(names: Any, file: MetricsFile, caveats: list[str]) -> Data:
    """The run's result holds without them, so one that cannot be read is only named."""
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        caveats.append("metrics in run.json is not a list of column names, so none is plotted.")
        return {}
    metrics = {}
    for name in names:
        try:
            steps, values = file.sparse(name)
            if all(value is None for value in values):
                raise InputError("it has no finite value")
        except InputError as error:
            caveats.append(f"the metric {name} is left out: {error}.")
            continue
        if values[-1] is None:
            caveats.append(f"the metric {name} ends as NaN or infinite.")
        metrics[name] = {"steps": steps, "values": values}
    return metrics


def _extras(stated: Any, file: MetricsFile, end: float, caveats: list[str]) -> Data:
    if not isinstance(stated, dict):
        caveats.append("evaluation.extra in run.json is not a mapping, so it is left out.")
        return {}
    extras = {}
    for name, evaluation in stated.items():
        try:
            extras[name] = _extra(name, keyed(checks.mapping("it", evaluation)), file, end)
        except InputError as error:
            caveats.append(f"the evaluation {name} is left out: {error}.")
    return extras


def _extra(name: str, evaluation: Data, file: MetricsFile, end: float) -> Data:
    measure, column = _measure(evaluation)
    steps, cells = file.sparse(f"{name}/{column}")
    if end not in steps and column in evaluation:
        steps.append(end)
        cells.append(_number(column, evaluation[column]))
    if end not in steps or cells[-1] is None:
        raise InputError("it has no result at the run's last step")
    return {
        "column": "expected_score" if column == "regret" else column,
        "measure": measure,
        "optimum": evaluation.get("optimum"),
        "steps": steps,
        "values": [None if cell is None else _as_measure(cell, evaluation) for cell in cells],
    }
