"""The mean of several seeds' curves, with the band around it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dicegym.common.compiled.jit import Array
from dicegym.experiments.pooling import interval_over_seeds
from dicegym.experiments.report.series import Curve

_SAME_EVALUATION = 0.25
"""Seeds are evaluated at slightly different steps, since each finishes its rollout first. Their
evaluations count as the same evaluation if their steps differ by at most this fraction of the gap
to the nearest other evaluation.
"""
_SAME_END = 0.1
"""The seeds' last evaluations count as the same if their steps differ by at most this fraction."""


class MeanCurve(NamedTuple):
    x: Array
    mean: Array
    low: Array
    high: Array
    measured: Array
    """True where every seed has a measurement. Elsewhere, some seed's value is interpolated."""


def mean_curve(seeds: Sequence[Curve], clock: str) -> MeanCurve:
    """Average the seeds at each evaluation: both their values and their x coordinates.

    `clock` names the x axis, and is one of `CLOCKS`.

    Averaging at fixed times instead would mix a fast seed's later evaluation with a slow seed's
    earlier one, and the band would then mostly show the machine's speed.

    The band is Student's 95% interval of the mean, cut to the range of the seeds. With three
    seeds, the uncut interval would be over twice as wide as that range, and would often reach
    values that no run can have.
    """
    by_length = sorted((curve.clocks["steps"] for curve in seeds), key=len)
    grid = by_length[(len(seeds) - 1) // 2]
    sampled = [_at(grid, curve, clock) for curve in seeds]
    x, values, measured = (np.array(rows) for rows in zip(*sampled, strict=True))
    known = np.isfinite(x).all(0)
    x, values, measured = x[:, known], values[:, known], measured[:, known]
    band = np.array([_band(column) for column in values.T]).reshape(-1, 2)
    mean = values.mean(0)
    return MeanCurve(x.mean(0), mean, band[:, 0], band[:, 1], measured.all(0) & np.isfinite(mean))


def _at(grid: Array, curve: Curve, clock: str) -> tuple[Array, Array, Array]:
    """Return a seed's x and y values at the steps in `grid`, and a mask of the measured points.

    The other points are interpolated.
    """
    steps = curve.clocks["steps"]
    nearest = np.interp(grid, steps, np.arange(len(steps))).round().astype(int)
    gaps = np.diff(grid, prepend=-np.inf, append=np.inf)
    tolerance = _SAME_EVALUATION * np.minimum(gaps[:-1], gaps[1:])
    nearest[-1], tolerance[-1] = len(steps) - 1, _SAME_END * grid[-1]
    measured = abs(steps[nearest] - grid) <= tolerance
    x, values = (
        np.where(measured, each[nearest], np.interp(grid, steps, each, np.nan, np.nan))
        for each in (curve.clocks[clock], curve.values)
    )
    return x, values, measured


def _band(values: Array) -> list[float]:
    seeds_range = float(values.min()), float(values.max())
    return interval_over_seeds(values, seeds_range) or [*seeds_range]
