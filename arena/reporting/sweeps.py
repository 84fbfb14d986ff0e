"""The arms of sweeps, as lines of final results against a swept value."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .aggregates import Estimate
from .comparison import Grouped
from .finals import finals
from .run import Run


class SweepPanel(NamedTuple):
    task: str
    key: str
    measure: str
    values: dict[str, Any]
    """The key's values, by their text."""
    lines: dict[str, dict[str, Estimate]]
    """For each algorithm and values of its other keys, the result by the text of this key's."""


def as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def sweep_panels(runs: Grouped) -> list[SweepPanel]:
    """One for each task and key. A sweep of several keys goes by the one with most values."""
    panels = []
    for task, by_algorithm in runs.items():
        swept = [(seeds[0].sweep, seeds) for seeds in by_algorithm.values() if seeds[0].sweep]
        by_key: dict[str, list[list[Run]]] = {}
        for sweep, seeds in swept:
            siblings = [other.values for other, _ in swept if other.algorithm == sweep.algorithm]
            counts = {
                key: len({as_text(values[key]) for values in siblings if key in values})
                for key in sweep.values
            }
            by_key.setdefault(max(counts, key=counts.__getitem__), []).append(seeds)
        panels += [_panel(task, key, arms) for key, arms in by_key.items()]
    return panels


def _panel(task: str, key: str, arms: list[list[Run]]) -> SweepPanel:
    # As in the ranking: the exploitability, if none lacks it.
    graded = all(run.exploitability is not None for seeds in arms for run in seeds)
    panel = SweepPanel(task, key, "exploitability" if graded else arms[0][0].measure, {}, {})
    for seeds in arms:
        sweep = seeds[0].sweep
        assert sweep
        text = as_text(sweep.values[key])
        others = [
            f"{name.removeprefix('hyperparameters.')}={as_text(value)}"
            for name, value in sweep.values.items()
            if name != key
        ]
        label = ", ".join([sweep.algorithm, *others])
        if text in panel.lines.get(label, ()):  # Two suites have this arm, under two names.
            label = f"{label} ({seeds[0].algorithm})"
        final = next(final for final in finals(seeds) if final.measure == panel.measure)
        panel.values[text] = sweep.values[key]
        panel.lines.setdefault(label, {})[text] = final.estimate
    return panel


def scale_of(values: Sequence[Any]) -> str:
    """`category`, `linear`, `log`, or `symlog`, which is `log` with room for 0."""
    if not all(type(value) in (int, float) for value in values):
        return "category"
    positive = np.array(sorted(value for value in values if value > 0), float)
    if min(values) < 0 or len(positive) < 2:
        return "linear"
    ratio = positive[-1] / positive[0]
    if len(positive) == 2:
        logarithmic = ratio >= 10
    else:  # Whichever spreads the values more evenly.
        logarithmic = ratio >= 4 and _widest_gap(np.log(positive)) < _widest_gap(positive)
    return "linear" if not logarithmic else "log" if min(values) > 0 else "symlog"


def _widest_gap(places: Any) -> float:
    return float(np.diff(places).max() / np.ptp(places))
