"""The figure of sweeps: the arms' final results against the swept value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import paper
from .aggregates import Estimate
from .comparison import measure_that_ranks
from .reported_run import FURTHER_MEASURES, Grouped, ReportedRun
from .tables import finals, value_text

_PANEL_HEIGHT = 1.5
_AXIS_WIDTH = paper.WIDTH - 0.7


class SweepPanel(NamedTuple):
    task: str
    key: str
    measure: str
    values: dict[str, Any]
    """The key's values, by their text."""
    lines: dict[str, dict[str, Estimate]]
    """For each algorithm and values of its other keys, the result by the text of this key's."""


def sweep_panels(runs: Grouped) -> list[SweepPanel]:
    """Make a panel for each task and key. Of several keys, the one with most values is taken."""
    panels = []
    for task, by_algorithm in runs.items():
        swept = [(seeds[0].sweep, seeds) for seeds in by_algorithm.values() if seeds[0].sweep]
        by_key: dict[str, list[list[ReportedRun]]] = {}
        for sweep, seeds in swept:
            siblings = [other.values for other, _ in swept if other.algorithm == sweep.algorithm]
            counts = {
                key: len({value_text(values[key]) for values in siblings if key in values})
                for key in sweep.values
            }
            by_key.setdefault(max(counts, key=counts.__getitem__), []).append(seeds)
        panels += [_panel(task, key, arms) for key, arms in by_key.items()]
    return panels


def _panel(task: str, key: str, arms: list[list[ReportedRun]]) -> SweepPanel:
    measure = measure_that_ranks([run for seeds in arms for run in seeds])
    further = FURTHER_MEASURES.get(measure.name)
    panel = SweepPanel(task, key, further.title if further else arms[0][0].measure, {}, {})
    for seeds in arms:
        sweep = seeds[0].sweep
        assert sweep
        text = value_text(sweep.values[key])
        others = [
            f"{name.removeprefix('hyperparameters.')}={value_text(value)}"
            for name, value in sweep.values.items()
            if name != key
        ]
        label = ", ".join([sweep.algorithm, *others])
        if text in panel.lines.get(label, ()):  # Two suites have this arm, under two names.
            label = f"{label} ({seeds[0].algorithm})"
        final = next(final for final in finals(seeds) if final.measure == panel.measure)
        panel.values[text] = sweep.values[key]
        panel.lines.setdefault(label, {})[text] = final.estimate
    return panel


def scale_of(values: Sequence[Any]) -> str:
    """Choose `category`, `linear`, `log`, or `symlog`, which is `log` with room for 0."""
    if not all(type(value) in (int, float) for value in values):
        return "category"
    positive = np.array(sorted(value for value in values if value > 0), float)
    if min(values) < 0 or len(positive) < 2:
        return "linear"
    ratio = positive[-1] / positive[0]
    if len(positive) == 2:
        logarithmic = ratio >= 10
    else:  # Whichever spreads the values more evenly.
        logarithmic = ratio >= 4 and _widest_gap(np.log(positive)) < _widest_gap(positive)
    return "linear" if not logarithmic else "log" if min(values) > 0 else "symlog"


def _widest_gap(places: Any) -> float:
    return float(np.diff(places).max() / np.ptp(places))


def draw_sweeps(panels: Sequence[SweepPanel], caveat: str) -> paper.Image:
    labels = dict.fromkeys(label for panel in panels for label in panel.lines)
    legend = {label: index for index, label in enumerate(labels)}
    figure, height = paper.new_figure(), 0.0
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(len(panels), 1, place)
        scale = scale_of(list(panel.values.values()))
        if scale == "category":
            _draw_categories(axes, panel, legend)
        else:
            _draw_numbers(axes, panel, legend, scale)
        title, key = (paper.fitted(text, _AXIS_WIDTH) for text in (panel.task, panel.key))
        axes.set(title=title, xlabel=key, ylabel=paper.fitted(panel.measure, _PANEL_HEIGHT))
        ticks = max(paper.height_of(tick.get_text()) for tick in axes.get_xticklabels())
        height += _PANEL_HEIGHT + paper.height_of(title) + paper.height_of(key) + ticks
    return paper.finish(figure, height, legend, caveat)


def _draw_points(axes: Any, points: list[Any], look: dict[str, Any]) -> None:
    x, mean, low, high = np.array(sorted(points), float).T
    axes.errorbar(x, mean, [mean - low, high - mean], elinewidth=0.7, capsize=1.5, **look)


def _draw_categories(axes: Any, panel: SweepPanel, legend: dict[str, int]) -> None:
    """Draw them side by side and with no lines, since nothing lies between two categories."""
    texts = list(panel.values)
    for place, (label, results) in enumerate(panel.lines.items()):
        shift = 0.6 * ((place + 0.5) / len(panel.lines) - 0.5)
        points = [(texts.index(text) + shift, *result) for text, result in results.items()]
        _draw_points(axes, points, paper.look(legend[label]) | {"linestyle": "none"})
    room = 0.9 * _AXIS_WIDTH / len(texts)
    axes.set_xticks(range(len(texts)), [paper.fitted(text, room) for text in texts])
    axes.set_xlim(-0.5, len(texts) - 0.5)


def _draw_numbers(axes: Any, panel: SweepPanel, legend: dict[str, int], scale: str) -> None:
    values = sorted(map(float, panel.values.values()))
    if scale == "symlog":
        axes.set_xscale(scale, linthresh=values[1], linscale=0.5)
    else:
        axes.set_xscale(scale)
    for label, results in panel.lines.items():
        points = [(panel.values[text], *result) for text, result in results.items()]
        _draw_points(axes, points, paper.look(legend[label]))
    # Ticks at the swept values: a log axis's own have exponents too small to print.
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
