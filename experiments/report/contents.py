"""Making a report: reading and comparing its runs, and then writing its files."""

import json
from pathlib import Path

from dicegym.common.errors import InputError
from dicegym.common.files import is_unused
from dicegym.common.notices import collecting, warn
from dicegym.common.outputs import replace_outputs
from dicegym.experiments.pooling import pool
from dicegym.experiments.report.reading.reported_run import as_runs_json
from dicegym.experiments.report.reading.selection import Selection
from dicegym.experiments.report.reading.sources import read_sources
from dicegym.experiments.report.text.tables import EstimateTable
from . import aggregates, rows
from .aggregates import Scores
from .comparison import compare
from .figures import paper, plots
from .result import ReportResult
from .text import latex, page, sections, tables

FORMAT = 1
_OPTIONAL_FILES = {"overall.csv", "improvement.csv", "differences.csv"} | {
    f"{name}.{kind}" for name in sections.FIGURE_CAPTIONS for kind in paper.FORMATS
}


def write_report(
    sources: list[Path], out: Path, selection: Selection, accept_changes: bool
) -> ReportResult:
    """Write the report's files into `out`, in the place of an earlier report's."""
    with collecting() as warnings:
        finished, planned, about_runs = read_sources(sources, selection)
        experiments = selection.in_order(pool(finished, planned, accept_changes))
        comparison = compare(experiments, selection.algorithms(experiments))
        scores = {name: _for_rliable(name, each) for name, each in comparison.scores.items()}
        paper.warn_of_missing_glyphs(plots.users_words(finished))
    if not is_unused(out) and not (out / "report.html").exists():
        raise InputError(f"{out} is not empty, and holds no report: choose a new --out")

    means = {name: aggregates.interquartile_mean(each) for name, each in comparison.scores.items()}
    means = dict(sorted(means.items(), key=lambda item: -item[1].value))
    csv_tables = {"tasks": tables.by_task(comparison)}
    result = ReportResult(
        out=out,
        runs=len(finished),
        rows=rows.task_rows(comparison),
        seed_rows=rows.seed_rows(comparison),
        overall=rows.overall_rows(means),
        improvement=rows.improvement_rows(comparison, list(means)),
        differences=rows.difference_rows(comparison),
        curves=rows.curve_rows(comparison),
        table=csv_tables["tasks"].as_text(),
        warnings=warnings,
        _comparison=comparison,
    )
    if result.differences:
        headings = ["task", "algorithm", "against", "difference"]
        csv_tables["differences"] = EstimateTable.of_rows(headings, result.differences)
    if result.overall:
        headings = ["algorithm", "interquartile mean"]
        csv_tables["overall"] = EstimateTable.of_rows(headings, result.overall)
        headings = ["algorithm", "against", "probability"]
        csv_tables["improvement"] = EstimateTable.of_rows(headings, result.improvement)

    images = plots.draw_all(comparison, means)
    ranking_first = sorted(warnings, key=lambda warning: warning in about_runs)
    shown = [
        sections.results(comparison, means, ranking_first, selection.notes()),
        *sections.differences(comparison),
        *sections.settings(comparison),
        *sections.curves(comparison, {name: image["png"] for name, image in images.items()}),
        *sections.details(comparison, csv_tables),
    ]
    exported = {"format": FORMAT, "tasks": list(comparison.scales), "scores": scores}
    # Wall-clock times are only valid for one machine, so runs.json leaves them out.
    passed_on = (run.as_json() | {"seconds": None} for run in comparison.runs)
    texts = {
        "report.html": page.as_html(shown),
        "report.md": page.as_markdown(shown),
        **{f"{name}.csv": table.as_csv() for name, table in csv_tables.items()},
        "tasks.tex": latex.tasks_by_algorithms(comparison, csv_tables["tasks"], warnings),
        "scores.json": json.dumps(exported | {"warnings": warnings}),
        # Only the warnings about single runs are stored. The others concern this comparison, and a
        # report that reads this file makes its own comparison.
        "runs.json": as_runs_json(passed_on, about_runs, planned),
    }
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"{name}.{kind}": each[kind] for name, each in images.items() for kind in each}
    replace_outputs(out, files, _OPTIONAL_FILES)
    return result


def _for_rliable(algorithm: str, scores: Scores) -> list[tuple[float, ...]]:
    """Shape the scores as (runs, tasks), keeping only as many runs as every task has."""
    if len(counts := {len(task) for task in scores}) > 1:
        warn(
            f"{algorithm} has {min(counts)} to {max(counts)} seeds a task. The tables use all, "
            f"and scores.json has only the first {min(counts)} of each task."
        )
    return [*zip(*(task.tolist() for task in scores), strict=False)]
