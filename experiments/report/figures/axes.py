"""The scales and ticks of a panel's axes."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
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


def use_log_scale(axes: Axes, values: Array) -> None:
    """Make the y axis logarithmic, with plain numbers as its ticks.

    If a value is zero or tiny, the axis turns linear near zero, so that the value is drawn where
    it belongs, and does not vanish or stretch the axis over many empty decades.
    """
    values = values[np.isfinite(values)]
    linear_below = 0.0
    if (values < _SMALLEST_ON_A_LOG_SCALE).any():
        smallest = values[values >= _SMALLEST_ON_A_LOG_SCALE].min(initial=1)
        linear_below = 10.0 ** math.floor(math.log10(smallest))
        axes.set_yscale("symlog", linthresh=linear_below, linscale=0.5)
    else:
        axes.set_yscale("log")
    axes.yaxis.set_major_locator(_RoundTicks(linear_below))
    axes.yaxis.set_major_formatter(short_number)
    axes.yaxis.set_minor_locator(NullLocator())
    axes.autoscale(axis="y")


class _RoundTicks(Locator):
    """Puts a handful of ticks on a log axis, whether it spans half a decade or six.

    matplotlib's own locator labels only the powers of ten, of which a panel may hold just one.
    """

    def __init__(self, linear_below: float) -> None:
        self._linear_below = linear_below

    def __call__(self) -> Sequence[float]:
        assert self.axis
        return self.tick_values(*sorted(self.axis.get_view_interval()))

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
