"""The figure of sweeps: final results against the swept value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import paper
from .sweeps import SweepPanel, scale_of

_PANEL_HEIGHT = 1.5
_AXIS_WIDTH = paper.WIDTH - 0.7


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
    """Side by side, and with no lines, since nothing lies between two categories."""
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
