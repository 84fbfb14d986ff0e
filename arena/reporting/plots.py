"""A report's plots, as PNG bytes. Each algorithm keeps one color and one kind of line."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from dicegym.common.jit import Array
from .aggregates import Estimate, Scores, over_seeds, profile
from .run import Run

_STYLE: Any = {
    "text.parse_math": False,  # Names are users' text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 4),
    "lines.solid_capstyle": "butt",  # Or an interval would look longer than it is.
    "font.size": 9,
}
_LINES = ("-", "--", "-.", ":")
_ACROSS = 3


def _png(figure: Figure, caveat: str) -> bytes:
    if caveat:
        figure.suptitle(caveat, color="darkred", fontsize=9)
    figure.savefig(data := io.BytesIO(), format="png", dpi=130)
    return data.getvalue()


def _band(axes: Any, x: Array, estimate: Estimate, index: int) -> Any:
    axes.fill_between(x, estimate.low, estimate.high, color=f"C{index}", alpha=0.15, linewidth=0)
    # A single evaluation would make a line of no length.
    style = "o" if len(set(x)) == 1 else _LINES[index % len(_LINES)]
    return axes.plot(x, estimate.value, style, color=f"C{index}")[0]


def learning_curves(
    runs: Mapping[str, Mapping[str, list[Run]]], algorithms: Sequence[str], by: str, caveat: str
) -> bytes:
    """`runs[task][algorithm]`, by `"steps"` or `"seconds"`, as far as all seeds have come."""
    across, down = min(len(runs), _ACROSS), -(-len(runs) // _ACROSS)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((max(3.6 * across, 6), 2.8 * down + 0.4), layout="constrained")
        lines = {}
        for place, (task, by_algorithm) in enumerate(runs.items(), 1):
            axes = figure.add_subplot(down, across, place)
            seen = [run.curve for seeds in by_algorithm.values() for run in seeds]
            for algorithm, seeds in by_algorithm.items():
                clocks = [getattr(run, by) for run in seeds]
                first, last = max(c[0] for c in clocks), min(c[-1] for c in clocks)
                x = np.linspace(first, last, 200 if first <= last else 0)
                curves = np.array([np.interp(x, getattr(run, by), run.curve) for run in seeds])
                lines[algorithm] = _band(
                    axes, x, over_seeds(curves, seeds[0].possible), algorithms.index(algorithm)
                )
            if (optimum := seeds[0].optimum) is not None:
                axes.axhline(optimum, color="black", linewidth=0.8)
                axes.text(
                    0.01, optimum, "optimum", va="bottom", transform=axes.get_yaxis_transform()
                )
                seen.append([optimum])
            low, high = min(map(min, seen)), max(map(max, seen))
            pad = 0.08 * (high - low) or 0.1  # A band from few seeds would dwarf the curves.
            axes.set(title=task, xlabel=by, ylabel=seeds[0].measure, ylim=(low - pad, high + pad))
        figure.legend(
            lines.values(), lines.keys(), loc="outside lower center", ncols=4, frameon=False
        )
        return _png(figure, caveat)


def overall(
    scores: Mapping[str, Scores],
    means: Mapping[str, Estimate],
    algorithms: Sequence[str],
    caveat: str,
) -> bytes:
    """The interquartile means, and the performance profiles."""
    everything = np.concatenate([task for tasks in scores.values() for task in tasks])
    thresholds = np.linspace(min(everything.min(), 0) - 0.01, max(everything.max(), 1) + 0.01, 120)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((8.4, 3), layout="constrained")
        left, right = figure.subplots(1, 2)
        lines = []
        for row, (algorithm, mean) in enumerate(means.items()):
            index = algorithms.index(algorithm)
            left.plot([mean.low, mean.high], [row, row], color=f"C{index}", linewidth=9, alpha=0.5)
            left.plot(mean.value, row, "k|", markersize=14)
            lines.append(_band(right, thresholds, profile(scores[algorithm], thresholds), index))
        left.set_yticks(range(len(means)), list(means))
        left.set(title="Interquartile mean", xlabel="score", ylim=(len(means) - 0.5, -0.5))
        right.set(title="Performance profile", xlabel="score", ylabel="share of runs above it")
        figure.legend(lines, list(means), loc="outside lower center", ncols=4, frameon=False)
        return _png(figure, caveat)
