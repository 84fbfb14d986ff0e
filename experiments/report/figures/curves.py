"""Drawing curves over seeds: one panel on any axes, or a report's figure of several panels."""

import math
import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from dicegym.common.compiled.jit import Array
from dicegym.experiments.report.consistency import is_same_optimum
from . import paper
from .axes import use_clock_axis, use_linear_scale, use_log_scale
from .mean_curve import MeanCurve, mean_curve
from .panels import Line, Panel, legend_of, with_remark

_MOST_MARKERS = 12
_PANEL_HEIGHT = 1.4
_SMALL_MARKERS = 1.9  # In points, for panels that are half a column wide.


def draw_figure(panels: Sequence[Panel], clock: str) -> paper.Image:
    across = 1 if len(panels) <= 2 else 2
    down, width = math.ceil(len(panels) / across), paper.WIDTH / across
    height = _PANEL_HEIGHT * (1.35 if across == 1 else 1)
    figure, title_height = paper.new_figure(), 0.0
    shared_title = ""
    if len(panels) > 1 and len({panel.title for panel in panels}) == 1:
        shared_title = paper.fitted(panels[0].title, paper.WIDTH - 0.5)
        figure.suptitle(shared_title, size="medium")
    for place, panel in enumerate(panels, 1):
        title = "" if shared_title else paper.fitted(panel.title, width - 0.5)
        y_label = _wrapped(panel.y_label, height - 0.3)
        axes = figure.add_subplot(down, across, place)
        draw_panel(axes, panel._replace(title=title, y_label=y_label), clock)
        if across > 1:
            axes.locator_params("x", nbins=4, min_n_ticks=2)
            for line in axes.lines:
                line.set_markersize(_SMALL_MARKERS)
        if place <= len(panels) - across:  # The panel below this one has the same x label.
            axes.set_xlabel("")
        title_height = max(title_height, paper.height_of(title))
    height = down * (height + title_height) + paper.height_of(shared_title) * bool(shared_title)
    return paper.finish(figure, height, legend_of(panels))


def _wrapped(label: str, width: float) -> str:
    """Wrap a y label. If it needs two lines, the opponent's name starts the second."""
    parts = re.split(" (?=against )", label, maxsplit=1)
    whole = paper.fitted(label, width)
    return "\n".join(paper.fitted(part, width) for part in parts) if "\n" in whole else whole


def draw_panel(axes: Axes, panel: Panel, clock: str) -> None:
    """Draw a panel's lines with their labels, and set up its axes. It draws no legend."""
    for line in panel.lines:
        _draw_line(axes, line, clock)
    axes.set_title(paper.literal(panel.title))
    axes.set_ylabel(paper.literal(panel.y_label))
    use_clock_axis(axes, clock)

    curves = [curve for line in panel.lines for curve in line.seeds]
    if curves[0].measure.logarithmic:
        # The axes may hold earlier curves, and the scale must show those too.
        drawn = [np.asarray(each.get_ydata(), float) for each in axes.lines]
        use_log_scale(axes, np.concatenate(drawn))
    else:
        use_linear_scale(axes)
    if curves[0].measure.from_zero:
        axes.set_ylim(0, 1.05 * axes.dataLim.ymax or 1)
    optima = [curve.optimum for curve in curves if curve.optimum is not None]
    # Extra evaluations under different rules have no common optimum to draw.
    if optima and is_same_optimum(min(optima), max(optima)):
        axes.axhline(optima[0], color="gray", linewidth=0.6)
        axes.text(0.02, optima[0], "optimum", va="top", transform=axes.get_yaxis_transform())


def _draw_line(axes: Axes, line: Line, clock: str) -> None:
    look, label = line.look, paper.literal(with_remark(line.label, line.remark))
    curve = mean_curve(line.seeds, clock)
    if not curve.measured.any():  # The seeds share no evaluation, so each one's points are shown.
        x = np.concatenate([seed.clocks[clock] for seed in line.seeds])
        y = np.concatenate([seed.values for seed in line.seeds])
        axes.plot(x, y, label=label, **paper.without_line(look))
        return
    if line.has_early_gap and curve.x[0] == 0 and curve.measured[1:].any():
        axes.plot(curve.x[:2], curve.mean[:2], markevery=[0], alpha=0.2, **look)
        curve = MeanCurve(*(each[1:] for each in curve))
    color, known = look["color"], np.pad(np.isfinite(curve.mean), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]  # A point without neighbors has no line or band.
    axes.fill_between(curve.x, curve.low, curve.high, color=color, alpha=0.15, linewidth=0)
    if alone.any():
        axes.vlines(curve.x[alone], curve.low[alone], curve.high[alone], color, alpha=0.4)
    marked = _marked(curve, sum(line.style)) | (alone & curve.measured)
    axes.plot(curve.x, curve.mean, markevery=marked.tolist(), label=label, **look)


def _marked(curve: MeanCurve, shift: int) -> Array:
    """Choose the points of a curve that get a marker.

    Only measured points do. If there are many, every n-th point is marked. `shift` varies the first
    marked point from line to line, so that the lines' markers do not overlap.
    """
    places = np.flatnonzero(curve.measured)
    stride = math.ceil(len(places) / _MOST_MARKERS)
    marked = np.zeros_like(curve.measured)
    marked[places[int(0.38 * shift % 1 * stride) :: stride]] = True
    return marked
