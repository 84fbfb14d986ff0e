"""Which curves go into which panel of which figure, and what the legend says about them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from dicegym.experiments.report.comparison import ReportComparison, TaskComparison
from dicegym.experiments.report.series import Curve, Source
from . import paper

_MUCH_LATER = 1.25  # Evaluations on one schedule differ by less, as each waits for its rollout.


class Line(NamedTuple):
    """The seeds of one algorithm, or of one of its extra agents, in one panel."""

    algorithm: str
    label: str
    style: tuple[int, int]
    """The algorithm's index, and the extra agent's number. The algorithm's own agent is 0."""
    remark: str
    """Why the line cannot simply be compared with the others. It is empty for most lines."""
    seeds: list[Curve]
    has_early_gap: bool
    """Whether another algorithm was evaluated between this line's step 0 and its next point.

    A straight line across that gap would make this algorithm seem to learn more slowly.
    """

    @property
    def look(self) -> paper.Look:
        return paper.look(*self.style)


class Panel(NamedTuple):
    task: str
    title: str
    y_label: str
    lines: list[Line]


def panel_of(comparison: ReportComparison, task: str, column: str, clock: str = "steps") -> Panel:
    """Make a panel with a line for each algorithm that has this column and this clock."""
    of_task, lines = comparison.tasks[task], []
    for algorithm in of_task.experiments:
        curves = (each[column] for each in of_task.curves[algorithm] if column in each)
        if not (seeds := [curve for curve in curves if _has_clock(curve, clock)]):
            continue
        agent = seeds[0].extra if seeds[0].source is Source.EXTRA_AGENT else ""
        label = f"{algorithm}: {agent}" if agent else algorithm
        remark = of_task.remark(algorithm, len(seeds))
        agents = ["", *comparison.extra_agents(algorithm)]
        style = comparison.algorithms.index(algorithm), agents.index(agent)
        has_early_gap = _has_early_gap(of_task, algorithm, seeds[0])
        lines.append(Line(algorithm, label, style, remark, seeds, has_early_gap))
    if not lines:
        return Panel(task, task, column, [])

    first = lines[0].seeds[0]
    title = f"{task}: {first.extra}" if first.source is Source.EXTRA_EVALUATION else task
    if len({_conditions(line.seeds[0]) for line in lines}) == 1:
        return Panel(task, title, first.title, lines)
    # Algorithms may have given one name to extra evaluations with other opponents or rules.
    remarked = [
        line._replace(remark=", ".join(filter(None, [line.remark, _conditions(line.seeds[0])])))
        for line in lines
    ]
    return Panel(task, title, first.measure.title, remarked)


def _has_early_gap(task: TaskComparison, algorithm: str, curve: Curve) -> bool:
    steps = curve.clocks["steps"]
    if len(steps) < 2 or steps[0] > 0:
        return False
    others = (step for run in task.runs if run.algorithm != algorithm for step in run.steps)
    return any(0 < step < steps[1] / _MUCH_LATER for step in others)


def _has_clock(curve: Curve, clock: str) -> bool:
    """Tell whether a run recorded this x axis. A count of games that stays at 0 does not count."""
    return clock == "steps" or bool((curve.clocks[clock] > 0).any())


def _conditions(curve: Curve) -> str:
    return ", ".join(
        filter(None, [curve.title.removeprefix(curve.measure.title).strip(), curve.rules])
    )


def learning_column(task: TaskComparison) -> str:
    """Pick the measure that a task's learning curves show.

    It is the ranking measure, unless that was computed only at the end of training. The task's main
    measure is then used instead.
    """
    ranking = task.measure.name
    return ranking if _has_a_curve(task, ranking) else task.runs[0].main_measure.name


def panels_by_figure(comparison: ReportComparison) -> dict[str, tuple[str, list[Panel]]]:
    """Return each figure's x axis and panels, by the figure's file name. Empty ones are dropped."""

    def panels(columns: Callable[[TaskComparison], Iterable[str]], clock: str) -> list[Panel]:
        return [
            panel
            for name, task in comparison.tasks.items()
            for column in columns(task)
            if (panel := panel_of(comparison, name, column, clock)).lines
        ]

    figures = {
        clock: (clock, panels(lambda task: [learning_column(task)], clock))
        for clock in ("steps", "games", "seconds")
    }
    figures["measures"] = "steps", panels(_other_measures, "steps")
    figures["agents"] = "steps", _panels_of_extra_agents(comparison)
    figures["extra"] = "steps", panels(_extra_evaluations, "steps")
    figures["metrics"] = "steps", panels(lambda task: _columns(task, Source.METRIC), "steps")
    return {name: figure for name, figure in figures.items() if figure[1]}


def _columns(task: TaskComparison, source: Source) -> dict[str, Curve]:
    """List the columns from this source, each with one of its curves."""
    return {curve.column: curve for curve in task.all_curves() if curve.source is source}


def _has_a_curve(task: TaskComparison, column: str) -> bool:
    return any(curve.column == column and len(curve.values) > 1 for curve in task.all_curves())


def _other_measures(task: TaskComparison) -> list[str]:
    main = task.runs[0].main_measure.name
    return [
        column
        for column, curve in _columns(task, Source.AGENT).items()
        if column == main or curve.measure.always_reported
        if column != learning_column(task) and _has_a_curve(task, column)
    ]


def _extra_evaluations(task: TaskComparison) -> Iterable[str]:
    return dict.fromkeys(
        f"{name}/{extra.main_measure.name}"
        for run in task.runs
        for name, extra in run.extra.items()
        if not extra.is_agent
    )


def _panels_of_extra_agents(comparison: ReportComparison) -> list[Panel]:
    """Make a panel for each measure, with the extra agents beside the comparable algorithms."""
    panels = []
    for name, task in comparison.tasks.items():
        extras = _columns(task, Source.EXTRA_AGENT).values()
        # The expected score gets no panel, since its curve is the regret's curve upside down.
        measures = {curve.measure.name: curve.measure for curve in extras if curve.optimum is None}
        measures.pop("win_rate", None)  # It differs from the win share only in how ties count.
        for measure in sorted(measures.values(), key=lambda each: -each.priority):
            columns = [curve.column for curve in extras if curve.measure == measure]
            of_extras = [panel_of(comparison, name, column) for column in columns]
            lines = [line for panel in of_extras for line in panel.lines]
            algorithms = task.comparable_with({line.algorithm for line in lines})
            own = panel_of(comparison, name, measure.name).lines
            lines = [line for line in own if line.algorithm in algorithms] + lines
            panels.append(of_extras[0]._replace(lines=lines))
    return panels


def legend_of(panels: Iterable[Panel]) -> dict[str, paper.Look]:
    """Return each label of a figure's legend, with its line's look.

    If a line's remark applies to only some of the panels, the label names those panels.
    """
    lines: dict[tuple[int, int], Line] = {}
    # The panels' titles, by a line's style, and then by its remark.
    titles: dict[tuple[int, int], dict[str, dict[str, None]]] = {}
    for panel in panels:
        for line in panel.lines:
            lines[line.style] = line
            titles.setdefault(line.style, {}).setdefault(line.remark, {})[panel.title] = None
    legend = {}
    for style, by_remark in sorted(titles.items()):
        remarks = [
            remark if len(by_remark) == 1 else f"{remark} on {', '.join(where)}"
            for remark, where in by_remark.items()
            if remark
        ]
        legend[with_remark(lines[style].label, "; ".join(remarks))] = lines[style].look
    return legend


def with_remark(label: str, remark: str) -> str:
    return f"{label} ({remark})" if remark else label
