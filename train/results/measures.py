"""The table of evaluation metrics, which runs, `tune`, `evaluate` and reports all use."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from dicegym.arena.intervals import Interval
from dicegym.arena.matches.results import MatchResult


class Figure(NamedTuple):
    """A measured value, with its 95% interval if it was sampled."""

    value: float
    interval: Interval | None = None


@dataclass(frozen=True)
class Measure:
    name: str
    """Its key in `run.json`, and its column in `metrics.csv` and in a report's rows."""
    title: str
    """What a report's tables and plots call it."""
    possible: tuple[float, float] = (-math.inf, math.inf)
    of_match: Callable[[MatchResult], Figure] | None = None
    """Computes the figure from an evaluation's match, in which the learner is agent 0. A measure
    without this function needs a solver or a reference agent, and `Evaluator` computes it."""
    needs_opponent: bool = False
    on_request: bool = False
    """Whether it is measured only if the config's `evaluation` has a true key of the same name."""
    priority: int = 0
    """Runs are ranked by their measure with the highest priority, the task's main measure.

    A report can also rank by another measure, but only if that measure lies between 0 and 1.
    """
    lower_is_better: bool = False
    always_reported: bool = True
    """Whether every report shows this measure. If not, only tasks that are ranked by it show it."""
    logarithmic: bool = False
    """Whether its curve is drawn on a log scale."""
    from_zero: bool = False
    """Whether its axis starts at 0, since a close view of a flat curve would show only noise."""

    def merit(self, value: float) -> float:
        """Negate the value if lower is better, so that a larger result is always better."""
        return -value if self.lower_is_better else value


def _of_the_learner(name: str) -> Callable[[MatchResult], Figure]:
    """Make a function that reads a field of the learner's `AgentResult`, with its interval."""
    return lambda match: Figure(*(getattr(match.agents[0], name + end) for end in ("", "_ci")))


_SHARE = (0.0, 1.0)
_TABLE = [
    Measure(
        "win_rate",
        "win rate",
        _SHARE,
        _of_the_learner("win_rate"),
        needs_opponent=True,
        always_reported=False,
    ),
    Measure(
        "win_share",
        "win share",
        _SHARE,
        _of_the_learner("win_share"),
        needs_opponent=True,
        priority=2,
        always_reported=False,
    ),
    Measure(
        "regret",
        "regret",
        (0.0, math.inf),
        priority=3,
        lower_is_better=True,
        always_reported=False,
        logarithmic=True,
    ),
    Measure(
        "mean_score",
        "mean score",
        of_match=_of_the_learner("mean_score"),
        priority=1,
        always_reported=False,
    ),
    Measure("share_of_optimum", "share of the optimum", always_reported=False),
    Measure("share_lost", "estimated win share lost", _SHARE, lower_is_better=True, from_zero=True),
    Measure(
        "exploitability",
        "exploitability",
        _SHARE,
        on_request=True,
        priority=4,
        lower_is_better=True,
        logarithmic=True,
    ),
]
MEASURES = {measure.name: measure for measure in _TABLE}


def ranking_measure(names: Iterable[str]) -> Measure:
    """Pick the measure that ranks a run, given the names of the measures that the run has."""
    return max((MEASURES[name] for name in names), key=lambda measure: measure.priority)
