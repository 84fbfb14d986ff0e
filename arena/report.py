"""Runs as one HTML page, with its tables as Markdown and CSV beside it."""

import base64
import csv
import html
import io
import itertools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..agents.files import write_text
from . import aggregates, plots
from .aggregates import Estimate
from .run_results import Run, read_runs

FORMAT = 1
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}"
    "img{max-width:100%}table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "td,th{text-align:left;padding:.2rem 1.5rem .2rem 0;border-bottom:1px solid #ddd}"
)


class Table(NamedTuple):
    name: str
    title: str
    note: str
    headings: list[str]
    rows: list[tuple[list[Any], Estimate]]
    """The last heading is the estimate's."""

    def cells(self) -> list[list[str]]:
        def shown(e: Estimate) -> str:
            return f"{e.value:.3f}" + ("" if np.isnan(e.low) else f" [{e.low:.3f}, {e.high:.3f}]")

        return [self.headings, *([*map(str, words), shown(e)] for words, e in self.rows)]

    def as_html(self) -> str:
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(self.cells())
            for tag in ["td" if number else "th"]
        )
        body = "".join(f"<tr>{row}</tr>\n" for row in rows)
        return f"<h2>{self.title}</h2><p>{html.escape(self.note)}</p><table>\n{body}</table>"

    def as_markdown(self) -> str:
        def text(cell: str) -> str:
            return re.sub(r"([\\|`*_<>&$]|\](?=[(\[]))", r"\\\1", " ".join(cell.split()))

        head, *rows = (f"| {' | '.join(map(text, row))} |" for row in self.cells())
        return "\n".join(
            [
                f"## {self.title}\n",
                text(self.note),
                "",
                head,
                "|---" * len(self.headings) + "|",
                *rows,
                "",
            ]
        )

    def as_csv(self) -> str:
        def text(cell: Any) -> Any:
            """A spreadsheet would run these as formulas."""
            return (
                f"'{cell}"
                if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell)
                else cell
            )

        writer = csv.writer(file := io.StringIO(), lineterminator="\n")
        writer.writerow([*self.headings, "low", "high"])
        for words, estimate in self.rows:
            writer.writerow(
                [*map(text, words), *("" if np.isnan(x) else f"{x:.6g}" for x in estimate)]
            )
        return file.getvalue()


def report(folders: Iterable[Path], out: Path) -> dict[str, Any]:
    finished, unfinished = read_runs(folders)
    algorithms = sorted({run.algorithm for run in finished})
    runs: dict[str, dict[str, list[Run]]] = {}
    for run in sorted(finished, key=lambda run: (run.task, run.algorithm)):
        runs.setdefault(run.task, {}).setdefault(run.algorithm, []).append(run)
    for task, by_algorithm in runs.items():
        if len(measures := {r.measure for seeds in by_algorithm.values() for r in seeds}) > 1:
            raise ValueError(f"runs of {task} measure different things: {sorted(measures)}")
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
        notes.append(f"{len(unfinished)} unfinished runs are left out.")
    if partial := [algorithm for algorithm in algorithms if tasks and algorithm not in scores]:
        notes.append(f"Left out of the overall figures, for missing a task: {', '.join(partial)}.")
    images = {
        f"Learning curves by {by}": plots.learning_curves(runs, algorithms, by)
        for by in ("steps", "seconds")
    }
    if scores:
        images["Across tasks"] = plots.overall(scores, means, algorithms)
    _claim(out)
    write_text(out / "report.html", _page(" ".join(notes), images, tables))
    write_text(out / "report.md", "\n".join(table.as_markdown() for table in tables))
    for table in tables:
        write_text(out / f"{table.name}.csv", table.as_csv())
    # rliable takes (runs, tasks), so each algorithm keeps as many seeds as all its tasks have.
    arrays = {
        a: [list(row) for row in zip(*map(np.ndarray.tolist, s), strict=False)]
        for a, s in scores.items()
    }
    write_text(
        out / "scores.json", json.dumps({"format": FORMAT, "tasks": tasks, "scores": arrays})
    )
    return {"page": str(out / "report.html"), "runs": len(finished), "table": tables[0].cells()}


def _claim(out: Path) -> None:
    if out.exists() and any(out.iterdir()) and not (out / "report.html").exists():
        raise ValueError(f"{out} is not empty, and holds no report: choose a new --out")
    out.mkdir(parents=True, exist_ok=True)


def _by_task(runs: dict[str, dict[str, list[Run]]]) -> Table:
    rows = []
    for task, by_algorithm in runs.items():
        for algorithm, seeds in by_algorithm.items():
            finals = [(seeds[0].measure, [run.curve[-1] for run in seeds], seeds[0].possible)]
            if all(run.exploitability is not None for run in seeds):
                finals.append(("exploitability", [run.exploitability for run in seeds], (0, 1)))
            for measure, values, possible in finals:
                estimate = aggregates.over_seeds(np.array(values), possible)
                rows.append(([task, algorithm, len(seeds), measure], estimate))
    note = "The last evaluation of each run, with Student's interval."
    return Table("tasks", "By task", note, ["task", "algorithm", "seeds", "measure", "mean"], rows)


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
                ([a, b], aggregates.chance_to_beat(scores[a], scores[b]))
                for a, b in itertools.combinations(ranked, 2)
            ],
        ),
    ]


def _page(note: str, images: dict[str, bytes], tables: list[Table]) -> str:
    pictures = (
        f'<h2>{title}</h2><img alt="{title}" src="data:image/png;base64,{encoded}">'
        for title, png in images.items()
        for encoded in [base64.b64encode(png).decode()]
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
