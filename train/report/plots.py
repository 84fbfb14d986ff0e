"""A report's figures. Each algorithm keeps one color, one kind of line and one marker."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from . import paper
from .aggregates import Estimate, Scores, profile
from .curves import Curve, Panels, draw_band, draw_curves
from .reported_run import FURTHER_MEASURES, Grouped, ReportedRun, experiments
from .sweeps import draw_sweeps, sweep_panels
from .tables import value_text


def draw_all(
    runs: Grouped,
    algorithms: Sequence[str],
    scores: Mapping[str, Scores],
    means: Mapping[str, Estimate],
    caveat: str,
) -> dict[str, paper.Image]:
    """Draw the figures that the runs have something for, by the names of their files."""
    with paper.styled():
        images = {"steps": draw_curves(_learning(runs, "steps"), algorithms, "steps", caveat)}
        for clock in ("games", "seconds"):
            if panels := _learning(having(clock, runs), clock):
                images[clock] = draw_curves(panels, algorithms, clock, caveat)
        if scores:
            images["overall"] = _overall(scores, means, algorithms, caveat)
        if sweeps := sweep_panels(runs):
            images["sweeps"] = draw_sweeps(sweeps, caveat)
        for name, panels in {"extra": _extras(runs), "metrics": _own_metrics(runs)}.items():
            if panels:
                images[name] = draw_curves(panels, algorithms, "steps", caveat)
    return images


def users_words(runs: Iterable[ReportedRun]) -> Iterator[str]:
    """Yield all text in the figures that is not ours."""
    for run in runs:
        yield from (run.task, run.algorithm, run.measure, *run.metrics)
        yield from (name + extra.measure for name, extra in run.extra.items())
        if run.sweep:
            yield run.sweep.algorithm + value_text(run.sweep.values)


def having(clock: str, runs: Grouped) -> Grouped:
    """Keep the algorithms that have `seconds`, or `games`, in all their seeds of a task."""
    known = {
        task: {
            name: seeds
            for name, seeds in each.items()
            if all(None not in (getattr(run, clock) or [None]) for run in seeds)
        }
        for task, each in runs.items()
    }
    return {task: each for task, each in known.items() if each}


def _each(runs: Grouped) -> Iterator[ReportedRun]:
    return (run for seeds in experiments(runs) for run in seeds)


def _add(panels: Panels, title: str, measure: str, run: ReportedRun, curve: Curve) -> None:
    panels.setdefault((title, measure), {}).setdefault(run.algorithm, []).append(curve)


def _learning(runs: Grouped, by: str) -> Panels:
    panels: Panels = {}
    for run in _each(runs):
        curve = Curve(getattr(run, by), run.curve, run.possible, run.optimum)
        _add(panels, run.task, run.measure, run, curve)
        for name, series in run.curves.items():
            measure = FURTHER_MEASURES[name]
            x = np.interp(series.steps, run.steps, getattr(run, by)).tolist()
            axis = {"logarithmic": measure.logarithmic, "from_zero": measure.from_zero}
            curve = Curve(x, series.values, measure.possible, **axis)
            _add(panels, run.task, measure.title, run, curve)
    return panels


def _extras(runs: Grouped) -> Panels:
    panels: Panels = {}
    for run in _each(runs):
        for name, extra in run.extra.items():
            curve = Curve(extra.steps, extra.values, extra.possible, extra.optimum)
            _add(panels, f"{run.task}: {name}", extra.measure, run, curve)
    return panels


def _own_metrics(runs: Grouped) -> Panels:
    panels: Panels = {}
    for run in _each(runs):
        for name, series in run.metrics.items():
            _add(panels, run.task, name, run, Curve(series.steps, series.values))
    return panels


def _overall(
    scores: Mapping[str, Scores],
    means: Mapping[str, Estimate],
    algorithms: Sequence[str],
    caveat: str,
) -> paper.Image:
    """Draw the interquartile means, and below them the performance profiles."""
    everything = np.concatenate([task for tasks in scores.values() for task in tasks])
    thresholds = np.linspace(min(everything.min(), 0) - 0.01, max(everything.max(), 1) + 0.01, 120)
    ranked = {name: index for index, name in enumerate(algorithms) if name in scores}
    labels = [paper.fitted(name, paper.WIDTH / 2) for name in ranked]
    heights = [0.55 + len(labels) * (max(map(paper.height_of, labels)) + 0.04), 1.8]
    figure = paper.new_figure()
    # Without subfigures, long names beside the means would narrow the profiles too.
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = (figure.add_subfigure(grid[row]).add_subplot() for row in range(2))
    for row, (algorithm, index) in enumerate(ranked.items()):
        mean, look = means[algorithm], paper.look(index)
        top.plot([mean.low, mean.high], [row, row], color=look["color"], linewidth=6, alpha=0.4)
        top.plot(mean.value, row, color=look["color"], marker=look["marker"])
        draw_band(bottom, thresholds, profile(scores[algorithm], thresholds), index)
    top.set_yticks(range(len(labels)), labels)
    top.locator_params("x", nbins=4)
    top.set(title="Interquartile mean", xlabel="score", ylim=(len(labels) - 0.5, -0.5))
    bottom.set(title="Performance profile", xlabel="score", ylabel="share of runs above it")
    return paper.finish(figure, sum(heights), ranked, caveat)
