"""The figure of sweeps, which shows each arm's final result against its swept value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from dicegym.common.compiled.jit import Array
from dicegym.experiments.report.aggregates import Estimate
from dicegym.experiments.report.comparison import ReportComparison, TaskComparison
from dicegym.experiments.report.finals import finals, value_text
from dicegym.train.config.config import SweepLabel
from . import paper
from .axes import use_linear_scale, use_log_scale
from .panels import with_remark

_PANEL_HEIGHT = 1.5
_AXIS_WIDTH = paper.WIDTH - 0.7


class SweepPanel(NamedTuple):
    task: TaskComparison
    key: str
    values: dict[str, object]
    """The swept key's values, by their text."""
    lines: dict[str, dict[str, Estimate]]
    """For each line's label, the results by the text of the swept value."""
    baselines: dict[str, Estimate]
    """The result of each comparable algorithm that was not swept, by its label."""


def sweep_panels(comparison: ReportComparison) -> list[SweepPanel]:
    """Make a panel for each task and swept key.

    If a sweep has several keys, the key with the most values is on the x axis.
    """
    panels = []
    for task in comparison.tasks.values():
        swept = {name: s for name, each in task.experiments.items() if (s := each.runs[0].sweep)}
        by_key: dict[str, dict[str, SweepLabel]] = {}
        for name, sweep in swept.items():
            siblings = [each.values for each in swept.values() if each.algorithm == sweep.algorithm]
            counts = {
                key: len({value_text(values[key]) for values in siblings if key in values})
                for key in sweep.values
            }
            by_key.setdefault(max(counts, key=counts.__getitem__), {})[name] = sweep
        panels += [_panel(task, key, arms) for key, arms in by_key.items()]
    return [panel for panel in panels if len(panel.values) > 1]


def _panel(task: TaskComparison, key: str, arms: dict[str, SweepLabel]) -> SweepPanel:
    panel = SweepPanel(task, key, {}, {}, {})
    for name, sweep in arms.items():
        if not (final := finals(task, name).get(task.measure.name)):
            continue
        text = value_text(sweep.values[key])
        others = [
            f"{_short(other)}={value_text(value)}"
            for other, value in sweep.values.items()
            if other != key
        ]
        label = ", ".join([sweep.algorithm, *others])
        if text in panel.lines.get(label, ()):  # Two suites have this arm, under two names.
            label = f"{label} ({name})"
        # The remark gives an arm with missing seeds a line of its own. The mean of its remaining
        # seeds is biased, so it must not be joined to the other arms' points.
        label = with_remark(label, task.remark(name, len(final.values)))
        panel.values[text] = sweep.values[key]
        panel.lines.setdefault(label, {})[text] = final.estimate
    for name, experiment in task.experiments.items():
        is_baseline = name in task.comparable_with(arms) and not experiment.runs[0].sweep
        if is_baseline and (final := finals(task, name).get(task.measure.name)):
            remarks = filter(None, ["not swept", task.remark(name, len(final.values))])
            panel.baselines[with_remark(name, ", ".join(remarks))] = final.estimate
    return panel


def _short(key: str) -> str:
    return key.removeprefix("hyperparameters.")


def _as_numbers(values: Sequence[object]) -> list[float]:
    return [float(v) for v in values if isinstance(v, int | float) and not isinstance(v, bool)]


def scale_of(swept: Sequence[object]) -> str:
    """Choose `category`, `linear`, `log`, or `symlog`, which is `log` with room for 0."""
    if len(values := _as_numbers(swept)) < len(swept):
        return "category"
    positive = np.array(sorted(value for value in values if value > 0), float)
    if min(values) < 0 or len(positive) < 2:
        return "linear"
    ratio = positive[-1] / positive[0]
    if len(positive) == 2:
        logarithmic = ratio >= 10
    else:  # Take the scale that spreads the values more evenly.
        logarithmic = ratio >= 4 and _widest_gap(np.log(positive)) < _widest_gap(positive)
    return "linear" if not logarithmic else "log" if min(values) > 0 else "symlog"


def _widest_gap(places: Array) -> float:
    return float(np.diff(places).max() / np.ptp(places))


def draw_sweeps(panels: Sequence[SweepPanel]) -> paper.Image:
    baselines = dict.fromkeys(label for panel in panels for label in panel.baselines)
    labels = baselines | dict.fromkeys(label for panel in panels for label in panel.lines)
    legend = {label: paper.look(index) for index, label in enumerate(labels)}
    legend |= {label: paper.without_marker(legend[label]) for label in baselines}
    figure, height = paper.new_figure(), 0.0
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(len(panels), 1, place)
        scale = scale_of(list(panel.values.values()))
        if scale == "category":
            _draw_categories(axes, panel, legend)
        else:
            _draw_numbers(axes, panel, legend, scale)
        for label, (mean, low, high) in panel.baselines.items():
            axes.axhline(mean, zorder=1.5, **legend[label])
            if low < high:  # This is false if there is no interval.
                axes.axhspan(low, high, color=legend[label]["color"], alpha=0.15, linewidth=0)
        if panel.task.measure.logarithmic:
            results = (
                each for line in [panel.baselines, *panel.lines.values()] for each in line.values()
            )
            use_log_scale(axes, np.array([result.value for result in results]))
        else:
            use_linear_scale(axes)
        title, key = (
            paper.fitted(text, _AXIS_WIDTH) for text in (panel.task.name, _short(panel.key))
        )
        axes.set(title=title, xlabel=key, ylabel=paper.fitted(panel.task.title, _PANEL_HEIGHT))
        ticks = max(paper.height_of(tick.get_text()) for tick in axes.get_xticklabels())
        height += _PANEL_HEIGHT + paper.height_of(title) + paper.height_of(key) + ticks
    return paper.finish(figure, height, legend)


def _draw_points(axes: Axes, points: Sequence[tuple[float, ...]], look: paper.Look) -> None:
    x, mean, low, high = np.array(sorted(points), float).T
    axes.errorbar(x, mean, [mean - low, high - mean], elinewidth=0.7, capsize=1.5, **look)


def _draw_categories(axes: Axes, panel: SweepPanel, legend: dict[str, paper.Look]) -> None:
    """Draw the results side by side without lines, since nothing lies between two categories."""
    texts = list(panel.values)
    for place, (label, results) in enumerate(panel.lines.items()):
        shift = 0.6 * ((place + 0.5) / len(panel.lines) - 0.5)
        points = [(texts.index(text) + shift, *result) for text, result in results.items()]
        _draw_points(axes, points, paper.without_line(legend[label]))
    room = 0.9 * _AXIS_WIDTH / len(texts)
    axes.set_xticks(range(len(texts)), [paper.fitted(text, room) for text in texts])
    axes.set_xlim(-0.5, len(texts) - 0.5)


def _draw_numbers(axes: Axes, panel: SweepPanel, legend: dict[str, paper.Look], scale: str) -> None:
    numbers = dict(zip(panel.values, _as_numbers([*panel.values.values()]), strict=True))
    values = sorted(numbers.values())
    if scale == "symlog":
        axes.set_xscale(scale, linthresh=values[1], linscale=0.5)
    else:
        axes.set_xscale(scale)
    for label, results in panel.lines.items():
        points = [(numbers[text], *result) for text, result in results.items()]
        _draw_points(axes, points, legend[label])
    # The ticks are at the swept values, since a log axis's own labels have tiny exponents.
    # A label that would overlap the one before it is left out.
    places = axes.xaxis.get_transform().transform(np.array(values))
    inches = 0.9 * _AXIS_WIDTH * (places - places[0]) / (np.ptp(places) or 1)
    labels, taken = [], -np.inf
    for value, middle in zip(values, inches, strict=True):
        half = paper.text_width(text := f"{value:.7g}") / 2 + 0.02
        fits = middle - half >= taken
        labels.append(text if fits else "")
        taken = middle + half if fits else taken
    axes.set_xticks(values, labels)
    axes.minorticks_off()
