"""A report's results, as tables for people and as flat rows for a DataFrame."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from . import aggregates
from .aggregates import BOOTSTRAP_SEEDS, Estimate
from .comparison import Comparison, Grouped
from .finals import finals
from .run import Run
from .sweeps import as_text
from .table import Table

Row = dict[str, Any]


def by_task(runs: Grouped) -> Table:
    rows = [
        ([task, algorithm, len(final.values), _steps(seeds), final.measure], final.estimate)
        for task, by_algorithm in runs.items()
        for algorithm, seeds in by_algorithm.items()
        for final in finals(seeds)
        if final.column != "illegal_rate" or any(final.values.values())
    ]
    note = (
        "The last evaluation of each run, with Student's interval over the seeds, unless they all "
        "agree. It leaves out the luck of evaluation dice that the seeds share."
    )
    headings = ["task", "algorithm", "seeds", "steps", "measure", "mean"]
    return Table("tasks", "By task", note, headings, rows)


def overall(
    scores: dict[str, list[Any]], means: dict[str, Estimate], scales: dict[str, str]
) -> list[Table]:
    ranked = sorted(means, key=lambda algorithm: -means[algorithm].value)
    tasks = ", ".join(f"{task} ({scale})" for task, scale in scales.items())
    intervals = f"Bootstrap intervals need {BOOTSTRAP_SEEDS} seeds a task, with results that vary."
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


def task_rows(runs: Grouped, comparison: Comparison) -> list[Row]:
    """One for each task and algorithm."""
    rows = []
    for seeds in _experiments(runs):
        run = seeds[0]
        row = {"task": run.task, "algorithm": run.algorithm, "seeds": len(seeds)}
        row |= {"steps": _steps(seeds), "measure": run.measure}
        main, *others = finals(seeds)
        row |= dict(zip(("mean", "low", "high"), map(float, main.estimate), strict=True))
        scores = _scores(seeds, comparison)
        row["score"] = sum(scores) / len(scores)
        for final in others:
            columns = (final.column, f"{final.column}_low", f"{final.column}_high")
            row |= dict(zip(columns, map(float, final.estimate), strict=True))
        rows.append(row | _swept(run))
    return _with_like_keys(rows)


def seed_rows(runs: Grouped, comparison: Comparison) -> list[Row]:
    """One for each run."""
    rows = []
    for seeds in _experiments(runs):
        main, *others = finals(seeds)
        for run, score in zip(seeds, _scores(seeds, comparison), strict=True):
            row = {"task": run.task, "algorithm": run.algorithm, "seed": run.seed}
            row |= {"steps": _steps([run]), "seconds": run.seconds[-1] if run.seconds else math.nan}
            row |= {"measure": run.measure, "value": main.values[run.seed], "score": score}
            row |= {final.column: final.values.get(run.seed, math.nan) for final in others}
            row |= {f"metrics/{name}": each.last for name, each in (run.metrics or {}).items()}
            rows.append(row | _swept(run))
    return _with_like_keys(rows)


def table_rows(table: Table) -> list[Row]:
    columns = [heading.replace(" ", "_") for heading in (*table.headings, "low", "high")]
    return [
        dict(zip(columns, [*words, *map(float, estimate)], strict=True))
        for words, estimate in table.rows
    ]


def _experiments(runs: Grouped) -> Iterator[list[Run]]:
    return (seeds for by_algorithm in runs.values() for seeds in by_algorithm.values())


def _steps(seeds: list[Run]) -> int:
    return round(max(run.steps[-1] for run in seeds))


def _scores(seeds: list[Run], comparison: Comparison) -> list[float]:
    """What the ranking counts for each seed, and NaN if it leaves them out."""
    task, algorithm = seeds[0].task, seeds[0].algorithm
    if task not in comparison.scales or algorithm not in comparison.scores:
        return [math.nan] * len(seeds)
    return [float(x) for x in comparison.scores[algorithm][list(comparison.scales).index(task)]]


def _swept(run: Run) -> Row:
    if run.sweep is None:
        return {}
    return {"sweep": run.sweep.algorithm} | {
        f"sweep/{key}": value if isinstance(value, int | float) else as_text(value)
        for key, value in run.sweep.values.items()
    }


def _with_like_keys(rows: list[Row]) -> list[Row]:
    blank = dict.fromkeys((key for row in rows for key in row), math.nan)
    return [blank | row for row in rows]
