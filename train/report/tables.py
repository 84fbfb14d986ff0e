"""A report's results as pandas frames: tables for people, and flat rows for programs."""

import itertools
import json
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from . import aggregates
from .aggregates import BOOTSTRAP_SEEDS, Estimate, over_seeds
from .comparison import Comparison
from .reported_run import FURTHER_MEASURES, ILLEGAL_RATE, ReportedRun

Row = dict[str, Any]


class Final(NamedTuple):
    """What the seeds of one algorithm on one task measured at their ends."""

    measure: str
    """Its title in a table."""
    column: str
    """Its column in the rows."""
    possible: tuple[float, float]
    values: dict[int, float]
    """By seed, for those that have it."""

    @property
    def estimate(self) -> Estimate:
        return over_seeds(np.array(list(self.values.values())), self.possible)


class TitledTable(NamedTuple):
    name: str
    """That of its CSV file."""
    title: str
    note: str
    frame: pd.DataFrame
    """Its last three columns are an estimate, `low` and `high`."""


def finals(seeds: list[ReportedRun]) -> list[Final]:
    """List the main measure, and then all others that any of the seeds has."""
    ends = {run.seed: run.curve[-1] for run in seeds}
    found = [Final(seeds[0].measure, "value", seeds[0].possible, ends)]
    for name, measure in FURTHER_MEASURES.items():
        values = {run.seed: run.finals[name] for run in seeds if name in run.finals}
        found.append(Final(measure.title, name, measure.possible, values))
    rates = {run.seed: run.illegal_rate for run in seeds if run.illegal_rate is not None}
    found.append(Final(ILLEGAL_RATE.title, ILLEGAL_RATE.name, ILLEGAL_RATE.possible, rates))
    extras: dict[str, Final] = {}
    for run in seeds:
        for name, extra in run.extra.items():
            new = Final(f"{name}: {extra.measure}", f"{name}/{extra.column}", extra.possible, {})
            extras.setdefault(new.measure, new).values[run.seed] = extra.last
    return [final for final in (*found, *extras.values()) if final.values]


def _frame(headings: list[str], rows: list[tuple[list[Any], Estimate]]) -> pd.DataFrame:
    cells = [[*words, *map(float, estimate)] for words, estimate in rows]
    return pd.DataFrame(cells, columns=[*headings, "low", "high"])


def by_task(comparison: Comparison) -> TitledTable:
    rows = []
    for each in comparison.experiments:
        names = [each.task, each.algorithm]
        if not each.runs:
            rows.append(([*names, each.seeds_text(), "", ""], Estimate(*[math.nan] * 3)))
            continue
        for final in finals(each.runs):
            if final.column != ILLEGAL_RATE.name or any(final.values.values()):
                seeds = each.seeds_text(len(final.values))
                rows.append(([*names, seeds, _steps(each.runs), final.measure], final.estimate))
    note = (
        "The last evaluation of each run, with Student's interval over the seeds, unless they all "
        "agree. It leaves out the luck of evaluation dice that the seeds share."
    )
    headings = ["task", "algorithm", "seeds", "steps", "measure", "mean"]
    return TitledTable("tasks", "By task", note, _frame(headings, rows))


def overall(comparison: Comparison, means: dict[str, Estimate]) -> list[TitledTable]:
    """Make the tables of the interquartile means and of the probabilities of improvement."""
    scores, ranked = comparison.scores, sorted(means, key=lambda name: -means[name].value)
    tasks = ", ".join(f"{task} ({scale})" for task, scale in comparison.scales.items())
    intervals = f"Bootstrap intervals need {BOOTSTRAP_SEEDS} seeds a task, with results that vary."
    improvements = [
        ([a, b], aggregates.probability_of_improvement(scores[a], scores[b]))
        for a, b in itertools.combinations(ranked, 2)
    ]
    return [
        TitledTable(
            "overall",
            "Interquartile mean",
            f"Of the scores on {tasks}. Every task weighs the same. {intervals}",
            _frame(["algorithm", "interquartile mean"], [([name], means[name]) for name in ranked]),
        ),
        TitledTable(
            "improvement",
            "Probability of improvement",
            "That a run of one algorithm beats a run of the other, on a task drawn at random. "
            + intervals,
            _frame(["algorithm", "against", "probability"], improvements),
        ),
    ]


def task_rows(comparison: Comparison) -> list[Row]:
    """Make a row for each task and algorithm."""
    rows = []
    for each in (each for each in comparison.experiments if each.runs):
        seeds, run = each.runs, each.runs[0]
        row = {"task": run.task, "algorithm": run.algorithm, "seeds": len(seeds)}
        row |= {"planned_seeds": each.planned, "steps": _steps(seeds), "measure": run.measure}
        main, *others = finals(seeds)
        row |= dict(zip(("mean", "low", "high"), map(float, main.estimate), strict=True))
        scores = _scores(seeds, comparison)
        row["score"] = sum(scores) / len(scores)
        for final in others:
            columns = (final.column, f"{final.column}_low", f"{final.column}_high")
            row |= dict(zip(columns, map(float, final.estimate), strict=True))
        rows.append(row | _swept(run))
    return _records(rows)


def seed_rows(comparison: Comparison) -> list[Row]:
    """Make a row for each run."""
    rows = []
    for seeds in (each.runs for each in comparison.experiments if each.runs):
        main, *others = finals(seeds)
        for run, score in zip(seeds, _scores(seeds, comparison), strict=True):
            seconds = run.seconds[-1] if run.seconds else None
            row = {"task": run.task, "algorithm": run.algorithm, "seed": run.seed}
            row |= {"steps": _steps([run]), "seconds": math.nan if seconds is None else seconds}
            row |= {"measure": run.measure, "value": main.values[run.seed], "score": score}
            row |= {final.column: final.values.get(run.seed, math.nan) for final in others}
            row |= {f"metrics/{name}": each.last for name, each in run.metrics.items()}
            rows.append(row | _swept(run))
    return _records(rows)


def table_rows(table: TitledTable) -> list[Row]:
    return _records(table.frame.rename(columns=lambda heading: heading.replace(" ", "_")))


def _steps(seeds: list[ReportedRun]) -> int:
    return round(max(run.steps[-1] for run in seeds))


def _scores(seeds: list[ReportedRun], comparison: Comparison) -> list[float]:
    """Return what the ranking counts for each seed, or NaN if it leaves them out."""
    task, algorithm = seeds[0].task, seeds[0].algorithm
    if task not in comparison.scales or algorithm not in comparison.scores:
        return [math.nan] * len(seeds)
    return [float(x) for x in comparison.scores[algorithm][list(comparison.scales).index(task)]]


def _swept(run: ReportedRun) -> Row:
    if run.sweep is None:
        return {}
    return {"sweep": run.sweep.algorithm} | {
        f"sweep/{key}": value if isinstance(value, int | float) else value_text(value)
        for key, value in run.sweep.values.items()
    }


def value_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _records(rows: list[Row] | pd.DataFrame) -> list[Row]:
    """Give all rows the same keys, with NaN where one has no value."""
    return list(pd.DataFrame(rows, dtype=object).to_dict("records"))
