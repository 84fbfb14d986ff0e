"""Statistics over tasks and seeds, as Agarwal et al. recommend in "Deep Reinforcement Learning at
the Edge of the Statistical Precipice". An algorithm's scores are an array of seeds for each task.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from dicegym.arena.intervals import Z, student
from dicegym.common.jit import Array

Scores = Sequence[Array]
_RESAMPLES = 2000
_RESAMPLES_OF_ONE_TASK = 200
BOOTSTRAP_SEEDS = 5
"""With fewer, resampling gives intervals that are far too narrow."""


class Estimate(NamedTuple):
    """A value with its 95% interval, which is NaN where the seeds cannot show one."""

    value: Any
    low: Any
    high: Any


def over_seeds(values: Array, possible: tuple[float, float]) -> Estimate:
    """Take the mean along the first axis, with Student's interval cut to what is `possible`."""
    mean, margin = values.mean(0), np.array(np.nan)
    if (count := len(values)) > 1:
        margin = student(count - 1) * values.std(0, ddof=1) / math.sqrt(count)
    return _estimate(mean, np.clip(mean - margin, *possible), np.clip(mean + margin, *possible))


def _estimate(value: Any, low: Any, high: Any) -> Estimate:
    """Seeds that all agree do not prove that the next one will, so they give no interval."""
    unknown = np.where(high - low > 1e-12, 0, np.nan)
    return Estimate(value, np.minimum(low, value) + unknown, np.maximum(high, value) + unknown)


def _bootstrap(
    scores: Scores, statistic: Callable[..., Any], possible: tuple[float, float] = (0, 1)
) -> Estimate:
    """Run a stratified bootstrap, in which each task's seeds are resampled on their own."""
    value = statistic(*scores)
    if min(map(len, scores)) < BOOTSTRAP_SEEDS:
        return _estimate(value, np.nan, np.nan)
    interval = stats.bootstrap(
        scores,
        lambda *samples, axis: statistic(*samples),
        n_resamples=_RESAMPLES,
        vectorized=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    factor = _widening(scores, statistic)
    low, high = (value + factor * (end - value) for end in interval)
    return _estimate(value, np.clip(low, *possible), np.clip(high, *possible))


def _widening(scores: Scores, statistic: Callable[..., Any]) -> Any:
    """Return the factor by which a percentile interval of so few seeds must grow to cover 95%.

    Resampling n seeds gives (n - 1) / n of their variance, and ignores that this is an estimate.
    Student's t allows for that, with Satterthwaite's degrees of freedom for a sum of variances.
    """
    rng, counts = np.random.default_rng(0), np.array([len(task) for task in scores])
    fixed = [np.broadcast_to(task, (_RESAMPLES_OF_ONE_TASK, len(task))) for task in scores]
    parts = [
        statistic(*fixed[:i], rng.choice(task, fixed[i].shape), *fixed[i + 1 :]).var(-1)
        for i, task in enumerate(scores)
    ]
    variances = np.stack(parts, -1) + 1e-30  # Where none varies, they count alike.
    unbiased = variances * counts / (counts - 1)
    degrees = unbiased.sum(-1) ** 2 / (unbiased**2 / (counts - 1)).sum(-1)
    return student(degrees) / Z * np.sqrt(unbiased.sum(-1) / variances.sum(-1))


def interquartile_mean(scores: Scores) -> Estimate:
    """Every task weighs the same: as if its seeds were repeated until all had equally many."""
    counts = [len(task) for task in scores]
    weights = np.repeat([1 / (len(counts) * count) for count in counts], counts)
    repeated = len(counts) * math.lcm(*counts)
    cut = repeated // 4 / repeated  # Whole runs, as rliable cuts them.

    def middle(*tasks: Array) -> Any:
        values = np.concatenate(tasks, -1)
        ends = np.clip(weights[values.argsort(-1)].cumsum(-1), cut, 1 - cut)
        return (np.sort(values) * np.diff(ends, prepend=cut)).sum(-1) / (1 - 2 * cut)

    return _bootstrap(scores, middle, (-np.inf, np.inf))


def profile(scores: Scores, thresholds: Array) -> Estimate:
    """Estimate the share of runs above each threshold, with every task counting the same."""

    def above(*tasks: Array) -> Any:
        return np.mean([np.less.outer(thresholds, task).mean(-1) for task in tasks], 0)

    return _bootstrap(scores, above)


def probability_of_improvement(scores: Scores, others: Scores) -> Estimate:
    """Estimate how often a run of one beats a run of the other on a task. A tie counts half."""

    def chance(*both: Array) -> Any:
        pairs = zip(both[: len(scores)], both[len(scores) :], strict=True)
        leads = [np.sign(a[..., :, None] - b[..., None, :]).mean((-2, -1)) for a, b in pairs]
        return (1 + np.mean(leads, 0)) / 2

    return _bootstrap([*scores, *others], chance)
