"""What a report's page says. It leads with the results, their differences and the settings."""

import math
from collections.abc import Mapping

from dicegym.experiments.pooling import SEEDS_AGREE
from dicegym.experiments.report.aggregates import BOOTSTRAP_SEEDS, Estimate, pairs_won
from dicegym.experiments.report.comparison import ReportComparison, TaskComparison
from dicegym.experiments.report.figures.panels import learning_column
from dicegym.experiments.report.finals import estimate_text, finals, value_text
from dicegym.experiments.report.rows import differences_on
from .page import Cell, Picture, Section, Table
from .tables import STEPS_NOTE, EstimateTable

FIGURE_CAPTIONS = {
    "steps": "By steps",
    "games": "By games played in training",
    "seconds": "By time",
    "agents": "Extra agents",
    "metrics": "Metrics that the algorithms logged",
    "measures": "Other measures",
    "extra": "Extra evaluations",
    "sweeps": "Sweeps",
    "overall": "Across tasks",
}
"""All figures that a report may have, by the names of their files, in the page's order."""
_NOTHING = Cell("\N{EN DASH}")
_MOST_UNFOLDED_SETTINGS = 25


def results(
    comparison: ReportComparison,
    means: Mapping[str, Estimate],
    warnings: list[str],
    notes: list[str],
) -> Section:
    """Make the table of algorithms by tasks, with the best algorithm in the first row."""
    tasks = list(dict.fromkeys(each.task for each in comparison.experiments))
    columns = [_results_on(comparison, task) for task in tasks]
    headings = [Cell("algorithm"), *(_heading(name, comparison.tasks.get(name)) for name in tasks)]
    note = (
        "Each figure is the mean of the seeds' last evaluations, with Student's 95% interval "
        "unless the seeds all agree. Each task's best ranked mean is bold, as is any that ties."
    )
    order = [name for task in comparison.tasks.values() for name in _best_first(task)]
    if len(comparison.scales) > 1:
        order = [*means, *order]
        headings.append(Cell("overall", ["interquartile mean of the scores"]))
        overall = {(name, ""): Cell("not ranked") for name in comparison.algorithms}
        for name, mean in means.items():
            overall[name, ""] = _cell(mean, is_bold=name in _winners(means))
        columns.append(overall)
    rows = [headings]
    for algorithm in dict.fromkeys([*order, *comparison.algorithms]):
        for agent in ["", *comparison.extra_agents(algorithm)]:
            first = Cell(f"{algorithm}: {agent}", ["extra agent"]) if agent else Cell(algorithm)
            rows.append([first, *(column.get((algorithm, agent), _NOTHING) for column in columns)])
    return Section("Results", [Table(rows)], " ".join([note, *notes]), warnings)


def _best_first(task: TaskComparison) -> dict[str, Estimate]:
    means = {name: finals(task, name)[task.measure.name].estimate for name in task.ranked}
    return dict(sorted(means.items(), key=lambda item: -task.measure.merit(item[1].value)))


def _winners(best_first: Mapping[str, Estimate]) -> list[str]:
    """List the best of several algorithms, and all whose means are equal to it or print alike."""
    if len(best_first) < 2:
        return []
    best = next(iter(best_first.values()))
    return [
        name
        for name, mean in best_first.items()
        if abs(mean.value - best.value) <= SEEDS_AGREE
        or estimate_text(mean)[0] == estimate_text(best)[0]
    ]


def _measure_text(task: TaskComparison) -> list[str]:
    return [task.title, "lower is better"] if task.measure.lower_is_better else [task.title]


def _heading(name: str, task: TaskComparison | None) -> Cell:
    return Cell(name, _measure_text(task) if task else [])


def _cell(estimate: Estimate, *details: str, is_bold: bool = False) -> Cell:
    value, interval = estimate_text(estimate)
    return Cell(value or _NOTHING.text, [interval, *details], is_bold)


def _results_on(comparison: ReportComparison, name: str) -> dict[tuple[str, str], Cell]:
    """Make a task's cells, keyed by the algorithm's name and the extra agent's name.

    The algorithm's own agent has the empty string as its name.
    """
    cells = {}
    task = comparison.tasks.get(name)
    winners = _winners(_best_first(task)) if task else []
    for each in (each for each in comparison.experiments if each.task == name):
        algorithm, unit = each.algorithm, "seed" if each.planned == 1 else "seeds"
        if not (task and each.runs):
            cells[algorithm, ""] = _cell(Estimate(math.nan), f"{each.seeds_text()} {unit}")
            continue
        found, remark = finals(task, algorithm), "not ranked" * (algorithm in task.not_ranked)
        for agent in ["", *comparison.extra_agents(algorithm)]:
            if final := found.get(f"{agent}/{task.measure.name}" if agent else task.measure.name):
                seeds = f"{each.seeds_text(len(final.values))} {unit}"
                is_best = algorithm in winners and not agent
                cells[algorithm, agent] = _cell(final.estimate, seeds, remark, is_bold=is_best)
            elif not agent:
                cells[algorithm, ""] = _cell(
                    Estimate(math.nan), f"{each.seeds_text()} {unit}", remark
                )
    return cells


def differences(comparison: ReportComparison) -> list[Section]:
    """Make a triangular table for each task and each group of comparable algorithms."""
    tables = []
    for task in comparison.tasks.values():
        for group in task.groups:
            if not (pairs := differences_on(task, group)):
                continue
            names = list(dict.fromkeys(name for pair in pairs for name in pair))
            cells = {pair: _cell(e, is_bold=e.low > 0 or e.high < 0) for pair, e in pairs.items()}
            rows = [[Cell(""), *(Cell(f"\N{MINUS SIGN} {name}") for name in names[1:])]]
            for one in names[:-1]:
                rows.append(
                    [Cell(one), *(cells.get((one, other), Cell("")) for other in names[1:])]
                )
            caption = f"{task.name}: {', '.join(_measure_text(task))}"
            apart = " (only among these algorithms)" * (group[0] in task.not_ranked)
            tables.append(Table(rows, caption + apart))
    note = (
        "Each figure is the row's mean minus the column's mean, with a 95% interval over the "
        "seeds. It is bold if the interval excludes zero. That happens by chance for one pair of "
        "equal algorithms in twenty. An interval needs two seeds of both algorithms."
    )
    return [Section("Differences", tables, note)] if tables else []


def settings(comparison: ReportComparison) -> list[Section]:
    """Make a table for each task of the config keys in which its algorithms differ."""
    tasks_by_table: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    for task in comparison.tasks.values():
        if rows := _settings_that_differ(task):
            table = (("setting", *task.experiments), *rows)
            tasks_by_table.setdefault(table, []).append(task.name)
    is_long = len(tasks_by_table) > 1 and sum(map(len, tasks_by_table)) > _MOST_UNFOLDED_SETTINGS
    tables = [
        Table([[*map(Cell, row)] for row in table], ", ".join(tasks), is_long and place > 0)
        for place, (table, tasks) in enumerate(tasks_by_table.items())
    ]
    note = "A dash stands for a key that an algorithm does not have, or that its runs do not state."
    return [Section("Settings that differ", tables, note)] if tables else []


def _settings_that_differ(task: TaskComparison) -> list[tuple[str, ...]]:
    rows = []
    keys = dict.fromkeys(key for run in task.runs for key in run.settings.keys_to_show())
    for key in sorted(keys, key=lambda key: (key != "algorithm", key)):
        cells, known = [], set()
        for experiment in task.experiments.values():
            # The seeds of one algorithm may differ in the keys that describe the machine.
            stating = [run.settings for run in experiment.runs if run.settings.knows(key)]
            texts = (value_text(each.values[key]) for each in stating if key in each.values)
            cells.append(", ".join(dict.fromkeys(texts)) or _NOTHING.text)
            known |= {cells[-1]} if stating else set()
        if len(known) > 1:
            rows.append((key, *cells))
    return rows


def curves(comparison: ReportComparison, pngs: Mapping[str, bytes]) -> list[Section]:
    pictures = [Picture(text, pngs[name]) for name, text in FIGURE_CAPTIONS.items() if name in pngs]
    notes = [
        "A marker is the mean of the seeds at one evaluation. A band is the 95% interval of that "
        "mean, cut to the range of the seeds, so with up to four seeds it is their range. Any "
        "faint line leads from step 0 to a late first evaluation, and does not show how fast the "
        "algorithm learned."
    ]
    notes += [
        f"On {name}, the {task.measure.title} was graded only at the end, so it has no curve."
        for name, task in comparison.tasks.items()
        if learning_column(task) != task.measure.name
    ]
    if "seconds" in pngs:
        notes.append("Times compare only among runs on equal machines, devices and threads.")
    if not all(run.seconds for run in comparison.runs):
        notes.append("Runs from a runs.json, and published runs beside yours, have no times.")
    if "games" in pngs and not all(run.games for run in comparison.runs):
        notes.append("Runs that did not count their games have no curves by games played.")
    if "metrics" in pngs:
        notes.append("A metric's curve has a gap where a seed's value is NaN or infinite.")
    return [Section("Curves", pictures, " ".join(notes))] if pictures else []


def details(comparison: ReportComparison, tables: Mapping[str, EstimateTable]) -> list[Section]:
    """Show the tables that are also CSV files, given by the names of those files."""
    tasks = ", ".join(f"{task} ({scale})" for task, scale in comparison.scales.items())
    intervals = f"Bootstrap intervals need {BOOTSTRAP_SEEDS} seeds a task, with results that vary."
    texts = {
        "overall": (
            "Interquartile mean",
            f"It is taken over the scores on {tasks}. Every task weighs the same. {intervals}",
        ),
        "improvement": (
            "Probability of improvement",
            "This is the chance that a run of one algorithm beats a run of the other, on a task "
            f"that is drawn at random. {intervals} Without an interval, the table only counts the "
            "pairs of runs, which says little if the seeds are few.",
        ),
        "tasks": (
            "All measures",
            "The intervals are over the seeds. The seeds share their evaluation games, so the "
            f"intervals leave out the luck of those games. {STEPS_NOTE}",
        ),
    }
    shown = {name: table.as_text() for name, table in tables.items() if table.rows}
    if "improvement" in shown:
        shown["improvement"][1:] = [
            _improvement_row(comparison, pair, chance)
            for pair, chance in tables["improvement"].rows
        ]
    return [
        Section(title, [Table([[*map(Cell, row)] for row in shown[name]])], note)
        for name, (title, note) in texts.items()
        if name in shown
    ]


def _improvement_row(comparison: ReportComparison, pair: list[str], chance: Estimate) -> list[str]:
    """Show a probability only with its interval. A bare 1.000 would read as a certainty."""
    if not math.isnan(chance.low):
        return [*pair, " ".join(estimate_text(chance))]
    won, pairs = pairs_won(*(comparison.scores[name] for name in pair))
    return [*pair, f"not estimated (better in {won} of {pairs} pair{'s' * (pairs > 1)})"]
