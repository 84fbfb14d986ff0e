"""Statistics over tasks and seeds, as Agarwal et al. recommend in "Deep Reinforcement Learning at
the Edge of the Statistical Precipice". An algorithm's scores are an array of seeds for each task.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from dicegym.common.jit import Array

Scores = Sequence[Array]
_RESAMPLES = 2000


class Estimate(NamedTuple):
    """With a 95% interval, which is NaN where a task has a single seed."""

    value: Any
    low: Any
    high: Any


def over_seeds(values: Array, possible: tuple[float, float]) -> Estimate:
    """The mean along the first axis, with Student's interval cut to what is `possible`."""
    mean = values.mean(0)
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else np.nan
    return Estimate(mean, np.clip(mean - margin, *possible), np.clip(mean + margin, *possible))


def _bootstrap(scores: Scores, statistic: Callable[..., Any]) -> Estimate:
    """Stratified: each task's seeds are drawn again on their own."""
    value = statistic(*scores)
    if min(map(len, scores)) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    interval = stats.bootstrap(
        scores,
        lambda *samples, axis: statistic(*samples),
        n_resamples=_RESAMPLES,
        vectorized=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    return Estimate(value, interval.low, interval.high)


def interquartile_mean(scores: Scores) -> Estimate:
    return _bootstrap(scores, lambda *tasks: stats.trim_mean(np.concatenate(tasks, -1), 0.25, -1))


def profile(scores: Scores, thresholds: Array) -> Estimate:
    """The share of runs above each threshold, with every task counting the same."""

    def above(*tasks: Array) -> Any:
        return np.mean([np.less.outer(thresholds, task).mean(-1) for task in tasks], 0)

    return _bootstrap(scores, above)


def probability_of_improvement(scores: Scores, others: Scores) -> Estimate:
    """That a run of one beats a run of the other, on a task drawn at random. A tie counts half."""

    def chance(*both: Array) -> Any:
        pairs = zip(both[: len(scores)], both[len(scores) :], strict=True)
        leads = [np.sign(a[..., :, None] - b[..., None, :]).mean((-2, -1)) for a, b in pairs]
        return (1 + np.mean(leads, 0)) / 2

    return _bootstrap([*scores, *others], chance)
