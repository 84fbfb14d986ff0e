"""95% intervals for a mean over independent samples."""

import math

from dicegym.common.jit import Array

Interval = list[float]
Z = 1.959964
_STUDENT = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582)


def student(degrees: int) -> float:
    """The 97.5% point of Student's t: a table, then Fisher's expansion. SciPy is optional."""
    if degrees <= len(_STUDENT):
        return _STUDENT[degrees - 1]
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
    )
    return Z + sum(term / degrees**power for power, term in enumerate(terms, 1))


def mean_interval(
    values: Array, possible: tuple[float, float], worth: int | None = None
) -> Interval:
    """Student's interval, cut to what is `possible`. One value rules nothing out.

    `worth` is how many samples the values count as, if some only repeat others.
    """
    count = min(worth or len(values), len(values))
    if count < 2:
        return [float(bound) for bound in possible]
    mean = float(values.mean())
    if values.min() == values.max():
        # They show no spread, but this share of results may be anything, and not have come up.
        unseen = 1 - 0.025 ** (1 / count)
        return [float(mean + unseen * (bound - mean)) for bound in possible]
    margin = student(count - 1) * float(values.std(ddof=1)) / math.sqrt(count)
    low, high = max(mean - margin, possible[0]), min(mean + margin, possible[1])
    return [float(min(low, mean)), float(max(high, mean))]  # An estimate may be impossible itself.


def rate_interval(values: Array, worth: int | None = None) -> Interval:
    """For values in [0, 1]. As in Agresti and Coull's, two pseudo-counts are added at each end.

    Without them, an agent that won all its games would be called certain to win the next.
    """
    added = Z**2 / 2
    weight = min((worth or len(values)) / len(values), 1)
    count = weight * len(values) + 2 * added
    centre = (weight * float(values.sum()) + added) / count
    variance = (weight * float((values**2).sum()) + added) / count - centre**2
    margin = Z * math.sqrt(variance / count)
    mean = float(values.mean())
    return [min(max(centre - margin, 0.0), mean), max(min(centre + margin, 1.0), mean)]
