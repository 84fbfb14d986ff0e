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
from . import aggregates, plots
from .aggregates import Estimate
from .run_results import Run, as_json, read_runs
from .table import Table

FORMAT = 1
Grouped = dict[str, dict[str, list[Run]]]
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
    finished, unfinished = read_runs(sources)
    algorithms = sorted({run.algorithm for run in finished})
    runs = _by_task_and_algorithm(finished)
    tasks = [t for t in runs if all(run.score is not None for run in finished if run.task == t)]
    scores = {
        algorithm: [np.array([run.score for run in runs[task][algorithm]]) for task in tasks]
        for algorithm in algorithms
        if tasks and all(algorithm in runs[task] for task in tasks)
    }
    means = {algorithm: aggregates.interquartile_mean(each) for algorithm, each in scores.items()}
    tables = [_by_task(runs), *(_overall(scores, means, tasks) if scores else ())]

    notes = [f"{len(finished)} runs. Intervals and bands are at 95%, over seeds."]
    if unfinished:
        notes.append(f"{unfinished} unfinished runs are left out.")
    if partial := [algorithm for algorithm in algorithms if tasks and algorithm not in scores]:
        notes.append(f"Left out of the overall figures, for missing a task: {', '.join(partial)}.")
    images = {"steps": plots.learning_curves(runs, algorithms, "steps")}
    timed = [run for run in finished if run.seconds]
    if timed:
        images["seconds"] = plots.learning_curves(
            _by_task_and_algorithm(timed), algorithms, "seconds"
        )
    if len(timed) < len(finished):
        notes.append("Published runs have no curves by time, which hold for one machine only.")
    if scores:
        images["overall"] = plots.overall(scores, means, algorithms)
    # rliable takes (runs, tasks), so each algorithm keeps as many seeds as all its tasks have.
    arrays = {
        algorithm: [*zip(*(task.tolist() for task in each), strict=False)]
        for algorithm, each in scores.items()
    }
    texts = {
        "report.html": _page(" ".join(notes), images, tables),
        "report.md": "\n".join(table.as_markdown() for table in tables),
        **{f"{table.name}.csv": table.as_csv() for table in tables},
        "scores.json": json.dumps({"format": FORMAT, "tasks": tasks, "scores": arrays}),
        "runs.json": as_json(finished),
    }
    files = {name: text.encode() for name, text in texts.items()}
    _write(out, files | {f"{name}.png": png for name, png in images.items()})
    return {"page": str(out / "report.html"), "runs": len(finished), "table": tables[0].cells()}


def _by_task_and_algorithm(finished: list[Run]) -> Grouped:
    runs: Grouped = {}
    for run in finished:
        runs.setdefault(run.task, {}).setdefault(run.algorithm, []).append(run)
    for task, by_algorithm in runs.items():
        if len(measures := {r.measure for seeds in by_algorithm.values() for r in seeds}) > 1:
            raise InputError(f"runs of {task} measure different things: {sorted(measures)}")
    return runs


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
            if all(run.exploitability is not None for run in seeds):
                finals.append(("exploitability", [run.exploitability for run in seeds], (0, 1)))
            if any(run.illegal_rate for run in seeds):
                finals.append(("illegal rate", [run.illegal_rate or 0 for run in seeds], (0, 1)))
            steps = round(max(run.steps[-1] for run in seeds))
            for measure, values, possible in finals:
                estimate = aggregates.over_seeds(np.array(values), possible)
                rows.append(([task, algorithm, len(seeds), steps, measure], estimate))
    note = "The last evaluation of each run, with Student's interval."
    headings = ["task", "algorithm", "seeds", "steps", "measure", "mean"]
    return Table("tasks", "By task", note, headings, rows)


def _overall(
    scores: dict[str, list[Any]], means: dict[str, Estimate], tasks: list[str]
) -> list[Table]:
    ranked = sorted(means, key=lambda algorithm: -means[algorithm].value)
    scale = "A score is the share of the optimum, the win share, or 1 less the exploitability."
    return [
        Table(
            "overall",
            "Interquartile mean",
            f"Over {', '.join(tasks)}, with stratified bootstrap intervals. {scale}",
            ["algorithm", "interquartile mean"],
            [([algorithm], means[algorithm]) for algorithm in ranked],
        ),
        Table(
            "improvement",
            "Probability of improvement",
            "That a run of one algorithm beats a run of the other, on a task drawn at random.",
            ["algorithm", "against", "probability"],
            [
                ([a, b], aggregates.probability_of_improvement(scores[a], scores[b]))
                for a, b in itertools.combinations(ranked, 2)
            ],
        ),
    ]


def _page(note: str, images: dict[str, bytes], tables: list[Table]) -> str:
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
            *pictures,
            *(table.as_html() for table in tables),
            "</html>\n",
        ]
    )
