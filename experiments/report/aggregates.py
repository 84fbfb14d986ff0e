"""Estimates with 95% intervals: over the seeds of one task, and over several tasks.

The estimates over tasks are those that Agarwal et al. recommend in "Deep Reinforcement Learning at
the Edge of the Statistical Precipice".
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from dicegym.arena.intervals import Z, student
from dicegym.common.compiled.jit import Array
from dicegym.experiments.pooling import SEEDS_AGREE, interval_over_seeds

Scores = Sequence[Array]
"""An algorithm's scores: for each task, an array with the score of each seed."""
_Statistic = Callable[..., Array]
"""A function that takes one array of scores for each task, and reduces over their last axes."""
_RESAMPLES = 2000
_RESAMPLES_OF_ONE_TASK = 200
BOOTSTRAP_SEEDS = 5
"""With fewer seeds than this, resampling gives intervals that are far too narrow."""


class Estimate(NamedTuple):
    """A value with its 95% interval. The interval is NaN if the seeds cannot give one."""

    value: float
    low: float = math.nan
    high: float = math.nan


def over_seeds(values: Array, possible: tuple[float, float]) -> Estimate:
    """Return the mean over seeds, with Student's t interval clipped to the `possible` range."""
    return Estimate(float(values.mean()), *interval_over_seeds(values, possible) or ())


def difference(one: Array, other: Array) -> Estimate:
    """Estimate the difference between the means of two algorithms' seeds.

    The algorithms' variances may differ. With equally many seeds, the interval is Welch's. With
    unequal numbers, Welch's interval is too narrow if the algorithm with fewer seeds varies more:
    for two seeds against ten, its coverage is only 89%. Banerjee's interval is used instead, in
    which each mean's standard error is multiplied by the t quantile for its own number of seeds.
    """
    value, degrees = float(one.mean() - other.mean()), np.array([len(one), len(other)]) - 1
    if degrees.min() == 0 or max(np.ptp(one), np.ptp(other)) <= SEEDS_AGREE:
        return Estimate(value)
    variances = np.array([seeds.var(ddof=1) / len(seeds) for seeds in (one, other)])
    if len(one) == len(other):
        margin = float(student(_satterthwaite(variances, degrees))) * math.sqrt(variances.sum())
    else:
        margin = math.sqrt((student(degrees) ** 2 * variances).sum())
    return Estimate(value, value - margin, value + margin)


def _satterthwaite(variances: Array, degrees: Array) -> Array:
    """Approximate the degrees of freedom of a sum of estimated variances, along the last axis."""
    return np.asarray(variances.sum(-1) ** 2 / (variances**2 / degrees).sum(-1))


def _bootstrap(
    scores: Scores, statistic: _Statistic, possible: tuple[float, float] = (0, 1)
) -> Array:
    """Run a stratified bootstrap, in which each task's seeds are resampled on their own.

    The result's first axis holds the statistic and the two ends of its interval.
    """
    value = statistic(*scores)
    if min(map(len, scores)) < BOOTSTRAP_SEEDS:
        return np.array([value, value + np.nan, value + np.nan])
    interval = stats.bootstrap(
        scores,
        lambda *samples, axis: statistic(*samples),
        n_resamples=_RESAMPLES,
        vectorized=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    factor = _widening(scores, statistic)
    low, high = (np.clip(value + factor * (end - value), *possible) for end in interval)
    # Seeds that all agree do not prove that the next seed will, so they give no interval.
    unknown = np.where(high - low > SEEDS_AGREE, 0, np.nan)
    return np.array([value, np.minimum(low, value) + unknown, np.maximum(high, value) + unknown])


def _widening(scores: Scores, statistic: _Statistic) -> Array:
    """Return the factor that widens a percentile interval over few seeds to 95% coverage.

    The bootstrap is too narrow for two reasons. Resampling n seeds reproduces only (n - 1) / n of
    their variance. It also ignores that the variance is itself an estimate, which Student's t
    corrects.
    """
    rng, counts = np.random.default_rng(0), np.array([len(task) for task in scores])
    fixed = [np.broadcast_to(task, (_RESAMPLES_OF_ONE_TASK, len(task))) for task in scores]
    parts = [
        statistic(*fixed[:i], rng.choice(task, fixed[i].shape), *fixed[i + 1 :]).var(-1)
        for i, task in enumerate(scores)
    ]
    variances = np.stack(parts, -1) + 1e-30  # If no task varies, all tasks count equally.
    unbiased = variances * counts / (counts - 1)
    degrees = _satterthwaite(unbiased, counts - 1)
    return np.asarray(student(degrees) / Z * np.sqrt(unbiased.sum(-1) / variances.sum(-1)))


def interquartile_mean(scores: Scores) -> Estimate:
    """Estimate the mean of the middle half of all runs' scores.

    Every task weighs the same, as if its seeds were repeated until all tasks had equally many.
    """
    counts = [len(task) for task in scores]
    weights = np.repeat([1 / (len(counts) * count) for count in counts], counts)
    repeated = len(counts) * math.lcm(*counts)
    cut = repeated // 4 / repeated  # Only whole runs are cut off, as in rliable.

    def middle(*tasks: Array) -> Array:
        values = np.concatenate(tasks, -1)
        ends = np.clip(weights[values.argsort(-1)].cumsum(-1), cut, 1 - cut)
        return np.asarray((np.sort(values) * np.diff(ends, prepend=cut)).sum(-1) / (1 - 2 * cut))

    return Estimate(*_bootstrap(scores, middle, (-np.inf, np.inf)).tolist())


def profile(scores: Scores, thresholds: Array) -> Array:
    """Estimate the share of runs above each threshold, with every task counting the same.

    The three rows of the result are the shares and the two ends of their intervals.
    """

    def above(*tasks: Array) -> Array:
        return np.asarray(np.mean([np.less.outer(thresholds, t).mean(-1) for t in tasks], 0))

    return _bootstrap(scores, above)


def pairs_won(scores: Scores, others: Scores) -> tuple[int, int]:
    """Count the pairs of runs of one task that the run in `scores` wins, and all such pairs."""
    wins = [np.greater.outer(one, other) for one, other in zip(scores, others, strict=True)]
    return sum(int(task.sum()) for task in wins), sum(task.size for task in wins)


def probability_of_improvement(scores: Scores, others: Scores) -> Estimate:
    """Estimate how often a run in `scores` beats a run in `others`. A tie counts half."""

    def chance(*both: Array) -> Array:
        pairs = zip(both[: len(scores)], both[len(scores) :], strict=True)
        leads = [np.sign(a[..., :, None] - b[..., None, :]).mean((-2, -1)) for a, b in pairs]
        return np.asarray((1 + np.mean(leads, 0)) / 2)

    return Estimate(*_bootstrap([*scores, *others], chance).tolist())
