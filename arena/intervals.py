"""95% intervals for a mean over independent samples."""

import math
from typing import Any

from dicegym.common.jit import Array

Interval = list[float]
Z = 1.959964


def student(degrees: float | Array) -> Any:
    """Return the 97.5% point of Student's t distribution."""
    from scipy.special import stdtrit

    return stdtrit(degrees, 0.975)


def mean_interval(
    values: Array, possible: tuple[float, float], effective_size: int | None = None
) -> Interval:
    """Return Student's interval, cut to what is `possible`. One value rules nothing out.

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
    return [float(min(low, mean)), float(max(high, mean))]  # An estimate may be impossible itself.


def rate_interval(values: Array, effective_size: int | None = None) -> Interval:
    """Return Agresti and Coull's interval for values in [0, 1].

    It adds two pseudo-counts at each end. Without them, an agent that won all its games would be
    called certain to win the next.
    """
    added = Z**2 / 2
    weight = min((effective_size or len(values)) / len(values), 1)
    count = weight * len(values) + 2 * added
    centre = (weight * float(values.sum()) + added) / count
    variance = (weight * float((values**2).sum()) + added) / count - centre**2
    margin = Z * math.sqrt(variance / count)
    mean = float(values.mean())
    return [min(max(centre - margin, 0.0), mean), max(min(centre + margin, 1.0), mean)]
