"""Curves over seeds, in a panel for each task and measure."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator

from dicegym.common.jit import Array
from . import paper
from .aggregates import Estimate, over_seeds

_MARKS = 5
_PANEL_HEIGHT = 1.35
_LEAST_ON_A_LOG_SCALE = 1e-4  # A grade is no more accurate.


class Curve(NamedTuple):
    """The curve of one seed. `None` is a gap."""

    x: Sequence[float]
    y: Sequence[float | None]
    possible: tuple[float, float] = (-np.inf, np.inf)
    optimum: float | None = None
    logarithmic: bool = False
    from_zero: bool = False


Panels = dict[tuple[str, str], dict[str, list[Curve]]]
"""The curves of each algorithm's seeds, by the panel's title and measure."""


def draw_curves(panels: Panels, algorithms: Sequence[str], by: str, caveat: str) -> paper.Image:
    across = 1 if len(panels) <= 2 else 2
    down, width = math.ceil(len(panels) / across), paper.WIDTH / across
    height = _PANEL_HEIGHT * (1.3 if across == 1 else 1)
    figure, titles = paper.new_figure(), []
    for place, ((title, measure), by_algorithm) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, across, place)
        for algorithm, seeds in by_algorithm.items():
            _draw_seeds(axes, seeds, algorithms.index(algorithm))
        curves = [curve for seeds in by_algorithm.values() for curve in seeds]
        (_log_frame if curves[0].logarithmic else _frame)(axes, curves)
        if curves[0].from_zero:
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        titles.append(paper.fitted(title, width - 0.5))
        axes.set(title=titles[-1], xlabel=by, ylabel=paper.fitted(measure, height - 0.3))
        axes.xaxis.set_major_locator(MaxNLocator(6 // across, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(_short)
    shown = {name for by_algorithm in panels.values() for name in by_algorithm}
    legend = {name: index for index, name in enumerate(algorithms) if name in shown}
    return paper.finish(figure, down * (height + max(map(paper.height_of, titles))), legend, caveat)


def _short(number: float, _: object) -> str:
    return str(EngFormatter(sep="").format_data(number)) if abs(number) >= 1000 else f"{number:g}"


def draw_band(axes: Any, x: Array, estimate: Estimate, index: int) -> None:
    look = paper.look(index)
    axes.fill_between(x, estimate.low, estimate.high, color=look["color"], alpha=0.15, linewidth=0)
    known = np.isfinite(estimate.value)
    padded = np.pad(known, 1)
    alone = known & ~padded[:-2] & ~padded[2:]  # These make no line and no band.
    axes.vlines(x[alone], estimate.low[alone], estimate.high[alone], look["color"], alpha=0.4)
    # Each algorithm's markers are shifted, so that they show where lines coincide.
    places = (np.arange(_MARKS) + (0.5 + 0.38 * index) % 1) / _MARKS
    marked = alone | np.isin(x, x[(places * len(x)).astype(int)])
    axes.plot(x, estimate.value, markevery=marked.tolist(), **look)


def _draw_seeds(axes: Any, seeds: list[Curve], index: int) -> None:
    """Draw their mean over the stretch that all of them cover, or else each one's own points."""
    first, last = max(curve.x[0] for curve in seeds), min(curve.x[-1] for curve in seeds)
    values = [np.array(curve.y, float) for curve in seeds]
    if first <= last:
        # Only where a seed was measured: between those, crossing lines would pinch the band.
        x = np.unique(np.concatenate([curve.x for curve in seeds]).clip(first, last))
        curves = np.array([np.interp(x, c.x, y) for c, y in zip(seeds, values, strict=True)])
        if np.isfinite(curves).all(0).any():
            draw_band(axes, x, over_seeds(curves, seeds[0].possible), index)
            return
    for curve, y in zip(seeds, values, strict=True):
        axes.plot(curve.x, y, **paper.look(index) | {"linestyle": "none"})


def _frame(axes: Any, curves: list[Curve]) -> None:
    seen = [value for curve in curves for value in curve.y if value is not None]
    optima = [curve.optimum for curve in curves if curve.optimum is not None]
    # Under different rules there is no one optimum to draw.
    if marked := bool(optima and math.isclose(min(optima), max(optima), rel_tol=0.001)):
        axes.axhline(optima[0], color="gray", linewidth=0.6)
        axes.text(0.02, optima[0], "optimum", va="bottom", transform=axes.get_yaxis_transform())
        seen.append(optima[0])
    low, high = min(seen, default=0), max(seen, default=0)
    pad = 0.08 * (high - low) or 0.1 * (abs(high) or 1)  # A band of few seeds would dwarf them.
    axes.set_ylim(low - pad, high + pad * (2 if marked else 1))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _log_frame(axes: Any, curves: list[Curve]) -> None:
    """Scale the axis from 1 down past the least value, over a factor of ten at least."""
    least = min(value for curve in curves for value in curve.y if value is not None)
    axes.set_ylim(np.clip(least, _LEAST_ON_A_LOG_SCALE, 0.1) / 1.5, 1.3)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(_short)
    axes.yaxis.set_minor_formatter("")
