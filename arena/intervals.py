"""95% intervals for a mean over independent samples."""

import math
from typing import overload

from dicegym.common.compiled.jit import Array

Interval = list[float]
Z = 1.959964
"""The 97.5% point of the normal distribution."""


@overload
def student(degrees: float) -> float: ...
@overload
def student(degrees: Array) -> Array: ...
def student(degrees: float | Array) -> float | Array:
    """Return the 97.5% point of Student's t distribution."""
    from scipy.special import stdtrit

    point: float | Array = stdtrit(degrees, 0.975)
    return point


def mean_interval(
    values: Array, possible: tuple[float, float], effective_size: int | None = None
) -> Interval:
    """Return Student's t interval for the mean, clipped to the `possible` range.

    With fewer than two samples, the interval is the whole `possible` range.

    `effective_size` is the number of independent samples, if some values only repeat others.
    """
    count = min(effective_size or len(values), len(values))
    if count < 2:
        return [float(bound) for bound in possible]
    mean = float(values.mean())
    if values.min() == values.max():
        # Equal values have no variance. Allow for the share of other results that a sample of
        # this size could miss, by the exact binomial bound.
        unseen = 1 - 0.025 ** (1 / count)
        return [float(mean + unseen * (bound - mean)) for bound in possible]
    margin = student(count - 1) * float(values.std(ddof=1)) / math.sqrt(count)
    low, high = max(mean - margin, possible[0]), min(mean + margin, possible[1])
    # A mean of estimates may itself lie outside the possible range.
    return [float(min(low, mean)), float(max(high, mean))]


def rate_interval(values: Array, effective_size: int | None = None) -> Interval:
    """Return Agresti and Coull's interval for values in [0, 1].

    It adds about two pseudo-wins and two pseudo-losses. Without them, an agent that won all its
    games would seem certain to win the next.
    """
    added = Z**2 / 2
    weight = min((effective_size or len(values)) / len(values), 1)
    count = weight * len(values) + 2 * added
    centre = (weight * float(values.sum()) + added) / count
    variance = (weight * float((values**2).sum()) + added) / count - centre**2
    margin = Z * math.sqrt(variance / count)
    mean = float(values.mean())
    return [min(max(centre - margin, 0.0), mean), max(min(centre + margin, 1.0), mean)]
