"""The scales and ticks of a panel's axes."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import EngFormatter, Locator, MaxNLocator, NullLocator

from dicegym.common.compiled.jit import Array

_SMALLEST_ON_A_LOG_SCALE = 1e-4  # A run's exploitability is no more accurate than this.
_FEWEST_TICKS, _MOST_TICKS = 3, 7


def short_number(number: float, _place: float) -> str:
    """Write a tick's label, such as 0.05, 200k or 1.5M."""
    if abs(number) >= 1000:
        return str(EngFormatter(sep="").format_data(number))
    return f"{number:zg}".replace("-", "\N{MINUS SIGN}")


def use_clock_axis(axes: Axes, clock: str) -> None:
    axes.set_xlabel(clock)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    axes.xaxis.set_major_formatter(short_number)


def use_linear_scale(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=4))


def use_log_scale(axes: Axes, means: Array) -> None:
    """Make the y axis logarithmic, with plain numbers as its ticks.

    The axis gets a tick at or below the lowest of the drawn `means`.

    If a value is zero or tiny, the axis turns linear near zero, so that the value is drawn where
    it belongs, and does not vanish or stretch the axis over many empty decades.
    """
    means = means[np.isfinite(means)]
    values = np.append(means, axes.dataLim.ymin)  # An interval may reach below the means.
    linear_below = 0.0
    if (values < _SMALLEST_ON_A_LOG_SCALE).any():
        smallest = values[values >= _SMALLEST_ON_A_LOG_SCALE].min(initial=1)
        linear_below = 10.0 ** math.floor(math.log10(smallest))
        axes.set_yscale("symlog", linthresh=linear_below, linscale=0.5)
    else:
        axes.set_yscale("log")
    axes.yaxis.set_major_locator(_RoundTicks(linear_below, max(means.min(initial=math.inf), 0)))
    axes.yaxis.set_major_formatter(short_number)
    axes.yaxis.set_minor_locator(NullLocator())
    axes.autoscale(axis="y")


class _RoundTicks(Locator):
    """Puts a handful of ticks on a log axis, whether it spans half a decade or six.

    matplotlib's own locator labels only the powers of ten, of which a panel may hold just one.
    """

    def __init__(self, linear_below: float, lowest_mean: float) -> None:
        self._linear_below, self._lowest_mean = linear_below, lowest_mean

    def __call__(self) -> Sequence[float]:
        assert self.axis
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def view_limits(self, vmin: float, vmax: float) -> tuple[float, float]:
        """Lower the end of the axis until it has a tick at or below the lowest mean."""
        assert isinstance(self.axis, Axis)
        scale = self.axis.get_transform()
        bottom, top = scale.transform([vmin, vmax])
        for lower in np.linspace(bottom, bottom - 2 * (top - bottom), 100):
            limit = float(scale.inverted().transform([lower])[0])
            if min(self.tick_values(limit, vmax), default=math.inf) <= self._lowest_mean:
                return limit, vmax
        return vmin, vmax

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low = max(vmin, self._linear_below)
        if 0 < low < vmax:
            zero = [0.0] if vmin <= 0 else []
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(vmax)) + 1)
            for digits in ((1, 2, 5), (1, 3), (1,)):
                candidates = (float(f"{digit}e{power}") for power in powers for digit in digits)
                if len(ticks := zero + [t for t in candidates if low <= t <= vmax]) <= _MOST_TICKS:
                    break
            if len(ticks) >= _FEWEST_TICKS:
                return ticks
        even = MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=_FEWEST_TICKS)
        return [tick for tick in even.tick_values(vmin, vmax) if vmin <= tick <= vmax]
