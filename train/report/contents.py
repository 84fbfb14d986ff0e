"""Making a report's files, and putting them in place of the last one's."""

import json
from pathlib import Path
from typing import Any

from dicegym.common.errors import InputError
from dicegym.common.files import is_unused
from dicegym.common.notices import collecting, warn
from dicegym.common.outputs import replace_outputs
from dicegym.train.runs.pooling import pool
from . import aggregates, latex, page, paper, plots, tables
from .aggregates import Scores
from .comparison import compare
from .reported_run import Grouped, as_runs_json, experiments
from .selection import Selection
from .sources import read_sources

FORMAT = 1
_CAVEAT = "Read this with the warnings in its report."
_OPTIONAL_FILES = {"overall.csv", "improvement.csv"} | {
    f"{name}.{kind}"
    for name in ("games", "seconds", "overall", "sweeps", "extra", "metrics")
    for kind in paper.FORMATS
}


def write_report(
    sources: list[Path], out: Path, selection: Selection, accept_changes: bool
) -> dict[str, Any]:
    """Write the report's files, and return the fields of its `ReportResult`."""
    with collecting() as warnings:
        finished, planned, about_runs = read_sources(sources, selection)
        pooled = selection.in_order(pool(finished, planned, accept_changes))
        comparison = compare(pooled, algorithms := selection.algorithms(pooled))
        scales, scores = comparison.scales, comparison.scores
        arrays = {name: _for_rliable(name, each) for name, each in scores.items()}
        paper.warn_of_missing_glyphs(plots.users_words(finished))
    if not is_unused(out) and not (out / "report.html").exists():
        raise InputError(f"{out} is not empty, and holds no report: choose a new --out")
    runs = {
        name: {algorithm: each.runs for algorithm, each in task.experiments.items()}
        for name, task in comparison.tasks.items()
    }
    means = {algorithm: aggregates.interquartile_mean(each) for algorithm, each in scores.items()}
    by_task = tables.by_task(comparison)
    overall = tables.overall(comparison, means) if scores else []
    all_tables = [by_task, *overall]

    caveat = _CAVEAT if warnings else ""
    images = plots.draw_all(runs, algorithms, scores, means, caveat)
    pngs = {name: image["png"] for name, image in images.items()}
    notes = " ".join([f"Runs: {len(finished)}.", *_notes(runs), *selection.notes()])
    exported = {"format": FORMAT, "tasks": list(scales), "scores": arrays, "warnings": warnings}
    # Times hold for one machine only, so they are not passed on.
    stored = (run.as_json() | {"seconds": None} for seeds in experiments(runs) for run in seeds)
    texts = {
        "report.html": page.as_html(notes, warnings, pngs, all_tables),
        "report.md": page.as_markdown(warnings, all_tables),
        **{f"{table.name}.csv": page.as_csv(table.frame) for table in all_tables},
        "tasks.tex": latex.tasks_by_algorithms(by_task.frame, algorithms, warnings, caveat),
        "scores.json": json.dumps(exported),
        # The other warnings are about this comparison, and the next one works out its own.
        "runs.json": as_runs_json(stored, about_runs, planned),
    }
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"{name}.{kind}": each[kind] for name, each in images.items() for kind in each}
    replace_outputs(out, files, _OPTIONAL_FILES)
    cells = page.as_text(by_task.frame)
    return {
        "out": out,
        "runs": len(finished),
        "rows": tables.task_rows(comparison),
        "seed_rows": tables.seed_rows(comparison),
        "overall": tables.table_rows(overall[0]) if overall else [],
        "improvement": tables.table_rows(overall[1]) if overall else [],
        "table": [list(cells.columns), *cells.to_numpy().tolist()],
        "warnings": warnings,
    }


def _notes(runs: Grouped) -> list[str]:
    notes = ["Intervals and bands are at 95%, over seeds."]
    if timed := plots.having("seconds", runs):
        notes.append("Times compare only among runs on like machines, devices and threads.")
    if timed != runs:
        notes.append("Runs from a runs.json, or published ones, may have no curves by time.")
    if plots.having("games", runs) not in (runs, {}):
        notes.append("Runs that did not count their games have no curves by games played.")
    if any(run.metrics for seeds in experiments(runs) for run in seeds):
        notes.append("A metric's curve has a gap where a seed's value is NaN or infinite.")
    return notes


def _for_rliable(algorithm: str, scores: Scores) -> list[Any]:
    """Shape the scores (runs, tasks), with as many seeds as each of the tasks has."""
    if len(counts := {len(task) for task in scores}) > 1:
        warn(
            f"{algorithm} has {min(counts)} to {max(counts)} seeds a task. The tables use all, "
            f"and scores.json has only the first {min(counts)} of each task."
        )
    return [*zip(*(task.tolist() for task in scores), strict=False)]
