"""Runs as one HTML page, with its tables as Markdown and CSV beside it."""

import base64
import html
import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dicegym.common.errors import InputError
from dicegym.common.files import is_unused, write_bytes
from dicegym.common.notices import collecting, warn
from . import aggregates, plots
from .aggregates import BOOTSTRAP_SEEDS, Estimate, Scores
from .comparison import Grouped, compare
from .run_results import as_json, read_runs
from .table import Table, markdown_text

FORMAT = 1
_TITLES = {
    "steps": "Learning curves by steps",
    "seconds": "Learning curves by time",
    "overall": "Across tasks",
}
_OPTIONAL_FILES = {"seconds.png", "overall.png", "overall.csv", "improvement.csv"}
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}"
    "img{max-width:100%}table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "td,th{text-align:left;padding:.2rem 1.5rem .2rem 0;border-bottom:1px solid #ddd}"
)


def report(sources: Iterable[Path], out: Path) -> dict[str, Any]:
    with collecting() as warnings:
        finished, about_runs = read_runs(sources)
        runs, scales, scores = compare(finished)
        arrays = {name: _for_rliable(name, each) for name, each in scores.items()}
    means = {algorithm: aggregates.interquartile_mean(each) for algorithm, each in scores.items()}
    tables = [_by_task(runs), *(_overall(scores, means, scales) if scores else ())]

    algorithms = sorted({run.algorithm for run in finished})
    caveat = "Read this with the warnings in its report." if warnings else ""
    images = {"steps": plots.learning_curves(runs, algorithms, "steps", caveat)}
    notes = [f"Runs: {len(finished)}. Intervals and bands are at 95%, over seeds."]
    if timed := _timed(runs):
        images["seconds"] = plots.learning_curves(timed, algorithms, "seconds", caveat)
        notes.append("Times compare only among runs on like machines, devices and threads.")
    if timed != runs:
        notes.append("Runs from a runs.json, such as the published ones, have no curves by time.")
    if scores:
        images["overall"] = plots.overall(scores, means, algorithms, caveat)
    exported = {"format": FORMAT, "tasks": list(scales), "scores": arrays}
    texts = {
        "report.html": _page(" ".join(notes), warnings, images, tables),
        "report.md": _markdown(warnings, tables),
        **{f"{table.name}.csv": table.as_csv() for table in tables},
        "scores.json": json.dumps(exported | ({"warnings": warnings} if warnings else {})),
        # The other warnings are about this comparison, and the next one works out its own.
        "runs.json": as_json(finished, about_runs),
    }
    files = {name: text.encode() for name, text in texts.items()}
    _write(out, files | {f"{name}.png": png for name, png in images.items()})
    return {
        "page": str(out / "report.html"),
        "runs": len(finished),
        "table": tables[0].cells(),
        "warnings": warnings,
    }


def _for_rliable(algorithm: str, scores: Scores) -> list[Any]:
    """Shaped (runs, tasks), so an algorithm keeps as many seeds as all its tasks have."""
    if len(counts := {len(task) for task in scores}) > 1:
        warn(
            f"{algorithm} has {min(counts)} to {max(counts)} seeds a task. The tables use all, "
            f"and scores.json has only the first {min(counts)} of each task."
        )
    return [*zip(*(task.tolist() for task in scores), strict=False)]


def _timed(runs: Grouped) -> Grouped:
    timed = {
        task: {name: seeds for name, seeds in each.items() if all(run.seconds for run in seeds)}
        for task, each in runs.items()
    }
    return {task: each for task, each in timed.items() if each}


def _write(out: Path, files: dict[str, bytes]) -> None:
    """Replace the report in `out`, with what only the one before it had."""
    if not is_unused(out) and not (out / "report.html").exists():
        raise InputError(f"{out} is not empty, and holds no report: choose a new --out")
    out.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        write_bytes(out / name, contents)
    for name in _OPTIONAL_FILES - files.keys():
        (out / name).unlink(missing_ok=True)


def _by_task(runs: Grouped) -> Table:
    rows = []
    for task, by_algorithm in runs.items():
        for algorithm, seeds in by_algorithm.items():
            finals: list[Any] = [
                (seeds[0].measure, [run.curve[-1] for run in seeds], seeds[0].possible)
            ]
            if graded := [run.exploitability for run in seeds if run.exploitability is not None]:
                finals.append(("exploitability", graded, (0, 1)))
            if any(rates := [run.illegal_rate for run in seeds if run.illegal_rate is not None]):
                finals.append(("illegal rate", rates, (0, 1)))
            steps = round(max(run.steps[-1] for run in seeds))
            for measure, values, possible in finals:
                estimate = aggregates.over_seeds(np.array(values), possible)
                rows.append(([task, algorithm, len(values), steps, measure], estimate))
    note = (
        "The last evaluation of each run, with Student's interval over the seeds, unless they all "
        "agree. It leaves out the luck of evaluation dice that the seeds share."
    )
    headings = ["task", "algorithm", "seeds", "steps", "measure", "mean"]
    return Table("tasks", "By task", note, headings, rows)


def _overall(
    scores: dict[str, list[Any]], means: dict[str, Estimate], scales: dict[str, str]
) -> list[Table]:
    ranked = sorted(means, key=lambda algorithm: -means[algorithm].value)
    tasks = ", ".join(f"{task} ({scale})" for task, scale in scales.items())
    intervals = (
        f"Stratified bootstrap intervals need {BOOTSTRAP_SEEDS} seeds a task, with results that "
        "vary, and are somewhat too narrow with fewer than 10."
    )
    return [
        Table(
            "overall",
            "Interquartile mean",
            f"Of the scores on {tasks}. Every task weighs the same. {intervals}",
            ["algorithm", "interquartile mean"],
            [([algorithm], means[algorithm]) for algorithm in ranked],
        ),
        Table(
            "improvement",
            "Probability of improvement",
            "That a run of one algorithm beats a run of the other, on a task drawn at random. "
            + intervals,
            ["algorithm", "against", "probability"],
            [
                ([a, b], aggregates.probability_of_improvement(scores[a], scores[b]))
                for a, b in itertools.combinations(ranked, 2)
            ],
        ),
    ]


def _markdown(warnings: list[str], tables: list[Table]) -> str:
    items = "".join(f"- {markdown_text(warning)}\n" for warning in warnings)
    parts = [f"## Warnings\n\n{items}"] if warnings else []
    return "\n".join([*parts, *(table.as_markdown() for table in tables)])


def _page(note: str, warnings: list[str], images: dict[str, bytes], tables: list[Table]) -> str:
    items = "".join(f"<li>{html.escape(warning)}</li>" for warning in warnings)
    pictures = (
        f'<h2>{title}</h2><img alt="{title}" src="data:image/png;base64,{encoded}">'
        for name, png in images.items()
        for title, encoded in [(_TITLES[name], base64.b64encode(png).decode())]
    )
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    return "\n".join(
        [
            f'<!doctype html><html lang="en">{head}<title>dicegym report</title>',
            f"<style>{_STYLE}</style><h1>dicegym report</h1><p>{html.escape(note)}</p>",
            f"<h2>Warnings</h2><ul>{items}</ul>" if warnings else "",
            *pictures,
            *(table.as_html() for table in tables),
            "</html>\n",
        ]
    )
