"""A report's figures. Each algorithm keeps one color, one kind of line and one marker in all."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.experiments.report.aggregates import Estimate, profile
from dicegym.experiments.report.comparison import ReportComparison
from dicegym.experiments.report.finals import value_text
from dicegym.experiments.report.reading.reported_run import ReportedRun
from dicegym.experiments.report.reading.selection import Selection
from dicegym.experiments.report.series import CLOCKS
from . import paper
from .curves import draw_figure, draw_panel
from .panels import learning_column, panel_of, panels_by_figure
from .sweeps import draw_sweeps, sweep_panels


def draw_all(comparison: ReportComparison, means: Mapping[str, Estimate]) -> dict[str, paper.Image]:
    """Draw the figures that have something to show, by the names of their files."""
    with paper.styled():
        figures = panels_by_figure(comparison).items()
        images = {name: draw_figure(panels, clock) for name, (clock, panels) in figures}
        if sweeps := sweep_panels(comparison):
            images["sweeps"] = draw_sweeps(sweeps)
        if len(comparison.scales) > 1 and len(comparison.scores) > 1:
            images["overall"] = _draw_overall(comparison, means)
    return images


def plot(
    comparison: ReportComparison,
    task: str,
    measure: str | None,
    x: str,
    axes: Axes | None,
    algorithms: object,
) -> Axes:
    """Draw one panel for the user. `ReportResult.plot` explains the arguments."""
    for name, value in {"task": task, "measure": "" if measure is None else measure}.items():
        if not isinstance(value, str):
            raise invalid_value(name, value, "a name")
    if not (axes is None or isinstance(axes, Axes)):
        raise invalid_value("ax", axes, "a matplotlib Axes")
    task = _without_suite(comparison, task)
    checks.known_keys("task", [task], comparison.tasks)
    clock, of_task = checks.choice("x", x, CLOCKS), comparison.tasks[task]
    columns = dict.fromkeys(curve.column for curve in of_task.all_curves())
    column = learning_column(of_task) if measure is None else measure
    # `seed_rows` and SB3's logger put "metrics/" in front of a metric's name.
    if column not in columns:
        column = column.removeprefix("metrics/")
    checks.known_keys(f"measure of {task}", [column], columns)
    selection = Selection(algorithms=algorithms)
    for algorithm in of_task.experiments:
        selection.meet(task, algorithm)
    selection.check_known()
    panel = panel_of(comparison, task, column, clock)
    if not (lines := [line for line in panel.lines if selection.wants(task, line.algorithm)]):
        picked = "" if algorithms is None else "picked "
        raise InputError(f"no {picked}run of {task} has recorded its {clock} along with {column}")

    if axes is None:
        from matplotlib import pyplot

        _, axes = pyplot.subplots(layout="constrained")
    draw_panel(axes, panel._replace(lines=lines), clock)
    # matplotlib labels a line "_child0" and so on if it was given no label.
    labelled = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    legend = axes.legend(labelled, ["-"] * len(labelled), handlelength=paper.HANDLE_LENGTH)
    paper.set_labels(legend, [str(line.get_label()) for line in labelled])
    return axes


def _without_suite(comparison: ReportComparison, task: str) -> str:
    """Read `SUITE/TASK` as the task's name, unless the report has another suite's runs of it."""
    suite, _, name = task.partition("/")
    if task in comparison.tasks or name not in comparison.tasks:
        return task
    is_of_suite = all(run.published in (None, suite) for run in comparison.tasks[name].runs)
    return name if is_of_suite else task


def users_words(runs: Iterable[ReportedRun]) -> Iterator[str]:
    """Yield all the text in the figures that comes from the user."""
    for run in runs:
        yield from (run.task, run.algorithm, run.measure, *run.metrics)
        yield from (name + extra.measure for name, extra in run.extra.items())
        if run.sweep:
            yield run.sweep.algorithm + value_text(run.sweep.values)


def _draw_overall(comparison: ReportComparison, means: Mapping[str, Estimate]) -> paper.Image:
    """Draw the interquartile means, and below them the performance profiles."""
    ranked = sorted(means, key=lambda name: -means[name].value)
    labels = [paper.fitted(name, paper.WIDTH / 2) for name in ranked]
    heights = [0.55 + len(labels) * (max(map(paper.height_of, labels)) + 0.04), 1.8]
    figure = paper.new_figure()
    # Without subfigures, long names beside the means would narrow the profiles too.
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = (figure.add_subfigure(grid[row]).add_subplot() for row in range(2))
    scores = np.concatenate([task for tasks in comparison.scores.values() for task in tasks])
    thresholds = np.linspace(min(scores.min(), 0) - 0.01, max(scores.max(), 1) + 0.01, 200)
    legend = {}
    for row, algorithm in enumerate(ranked):
        mean, look = means[algorithm], paper.look(comparison.algorithms.index(algorithm))
        color = look["color"]
        top.plot([mean.low, mean.high], [row, row], color=color, linewidth=6, alpha=0.4)
        top.plot(mean.value, row, **paper.without_line(look))
        # The thresholds are not measurements, so a profile has no markers.
        legend[algorithm] = paper.without_marker(look)
        share, low, high = profile(comparison.scores[algorithm], thresholds)
        bottom.fill_between(thresholds, low, high, color=color, alpha=0.15, linewidth=0)
        bottom.plot(thresholds, share, **legend[algorithm])
    top.set_yticks(range(len(labels)), labels)
    top.locator_params("x", nbins=4, min_n_ticks=3)
    top.set(title="Interquartile mean", xlabel="score", ylim=(len(labels) - 0.5, -0.5))
    bottom.set(title="Performance profile", xlabel="score", ylabel="share of runs above it")
    return paper.finish(figure, sum(heights), legend)
