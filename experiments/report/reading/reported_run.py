"""A finished run with its curves, as a report knows it and `runs.json` stores it."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from dicegym.common.errors import InputError
from dicegym.experiments.known_settings import KnownSettings
from dicegym.experiments.pooling import Experiment, RunName
from dicegym.train.config.config import SweepLabel
from dicegym.train.results.measures import MEASURES, Measure
from dicegym.train.results.record import Sentences, StoredConfig, StoredResult

FORMAT = 1
EXPECTED_SCORE = Measure("expected_score", "expected score", always_reported=False)
"""The optimal score minus the regret. `runs.json` stores this instead of the regret."""
ILLEGAL_RATE = Measure("illegal_rate", "illegal rate", (0.0, 1.0), lower_is_better=True)
"""The share of illegal moves. It is counted in training, and not in an evaluation."""
FURTHER_MEASURES = {name: each for name, each in MEASURES.items() if each.always_reported}
"""A report shows these beside a task's main measure, for the runs that have them."""
_ROUNDING = 1e-3  # A solver's exploitability of a perfect agent may be just below 0.


def measure_called(title: str) -> Measure:
    """Find a main measure by its title, which may be followed by the opponent's name."""
    return next((m for m in MEASURES.values() if title.startswith(m.title)), EXPECTED_SCORE)


def _main_measure(title: str, optimum: float | None) -> Measure:
    return measure_called(title) if optimum is None else MEASURES["regret"]


def _possible(title: str, optimum: float | None) -> tuple[float, float]:
    """Return the lowest and the highest value that a main measure can have."""
    low, high = measure_called(title).possible
    return low, high if optimum is None else optimum


def _check_possible(
    title: str, values: Iterable[float | None], bounds: tuple[float, float]
) -> None:
    low, high = bounds
    for value in values:
        if value is not None and not low - _ROUNDING <= value <= high + _ROUNDING:
            raise InputError(
                f"the {title} lies between {low:g} and {high:g}, and {value:g} does not"
            )


class Series(StoredResult):
    """A column of metrics.csv, at the steps where it has a cell."""

    steps: list[float] = Field(min_length=1)
    values: list[float | None]
    """`None` stands for NaN and infinity, which JSON lacks."""

    @model_validator(mode="after")
    def _in_order(self) -> "Series":
        if len(self.steps) != len(self.values) or self.steps != sorted(self.steps):
            raise InputError("it needs a value for each of its steps, in their order")
        return self

    @classmethod
    def ending_in(cls, series: "Series | None", step: float, value: float) -> "Series":
        """Return `series`, ending with the run's final `value` from `run.json` at `step`."""
        points = zip(series.steps, series.values, strict=True) if series else ()
        earlier = {at: each for at, each in points if at < step}
        return cls(steps=[*earlier, step], values=[*earlier.values(), value])

    @property
    def last(self) -> float:
        return math.nan if self.values[-1] is None else self.values[-1]


class ExtraSeries(Series):
    """The main measure of an extra agent, or of one of the config's `evaluation.extra`."""

    column: Literal["win_share", "expected_score", "mean_score"]
    measure: str
    """The title of that measure."""
    optimum: float | None = None
    is_agent: bool = False
    curves: dict[str, Series] = {}
    """The curves of this agent's or evaluation's other measures, by the measures' names."""

    @property
    def main_measure(self) -> Measure:
        return _main_measure(self.measure, self.optimum)


class ReportedRun(StoredResult):
    """One finished run. `curve`, `seconds` and `games` have an entry for each of `steps`."""

    task: str
    algorithm: str
    seed: int = Field(ge=0)
    measure: Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]
    """The title of the task's main measure, which `curve` holds."""
    steps: list[float] = Field(min_length=1)
    curve: list[float]
    seconds: list[float | None] | None = None
    """The time of each evaluation. `None` stands for a time that was not recorded."""
    games: list[float | None] | None = None
    """How many training games had been played to their end at each evaluation."""
    optimum: float | None = None
    """The mean score of perfect play, for a task that is scored by its regret."""
    illegal_rate: float | None = None
    finals: dict[str, float] = {}
    """The last value of each of `FURTHER_MEASURES` that the run has. In JSON, the key is `NAME`."""
    curves: dict[str, Series] = {}
    """The curves of the measures other than the main one. In JSON, the key is `NAME_curve`."""
    metrics: dict[str, Series] = {}
    """The values that the algorithm logged."""
    extra: dict[str, ExtraSeries] = {}
    sweep: SweepLabel | None = None
    config: StoredConfig | None = None
    """A run of another program may have no config, or a partial one."""
    digests: dict[str, str] = {}
    accepted_digests: dict[str, str] = {}
    own_opponents: bool = False
    """Whether the algorithm chose its own training opponents, instead of using the task's."""
    published: str | None = None
    """For a published run, the name of the built-in suite that it ships with."""

    @classmethod
    def gather(cls, data: dict[str, Any]) -> dict[str, Any]:
        finals = {name: data[name] for name in FURTHER_MEASURES if name in data}
        curves = {n: data[f"{n}_curve"] for n in MEASURES if f"{n}_curve" in data}
        return {"finals": finals, "curves": curves} | data

    def as_json(self) -> dict[str, object]:
        data = self.model_dump(exclude={"finals", "curves", "config"}) | self.finals
        data |= {f"{name}_curve": series.model_dump() for name, series in self.curves.items()}
        return data | {"config": self.config and self.config.stated()}

    @model_validator(mode="after")
    def _is_possible(self) -> "ReportedRun":
        for clock in (self.steps, self.seconds or self.steps, self.games or self.steps):
            known = [value for value in clock if value is not None]
            if len(clock) != len(self.curve) or known != sorted(known):
                raise InputError("its evaluations must be in the order of steps, games and seconds")
        _check_possible(self.measure, self.curve, _possible(self.measure, None))
        _check_possible(ILLEGAL_RATE.title, [self.illegal_rate], ILLEGAL_RATE.possible)
        for name, measure in FURTHER_MEASURES.items():
            values = self.curves[name].values if name in self.curves else []
            _check_possible(measure.title, [self.finals.get(name), *values], measure.possible)
        for name, extra in self.extra.items():
            _check_possible(f"result of {name}", extra.values, _possible(extra.measure, None))
        return self

    @property
    def name(self) -> RunName:
        return RunName(self.task, self.algorithm, self.seed)

    @property
    def main_measure(self) -> Measure:
        """The task's main measure. If that is the regret, `curve` holds the optimum minus it."""
        return _main_measure(self.measure, self.optimum)

    @property
    def is_fine_tuned(self) -> bool:
        return bool(self.config and self.config.init_from)

    @cached_property
    def settings(self) -> KnownSettings:
        return KnownSettings.of(self.config)

    @property
    def budget(self) -> int | None:
        """The number of training steps in the run's config, or `None` if that is not known."""
        return self.config.steps if self.config and self.settings.knows("steps") else None

    @property
    def rollout(self) -> int:
        """The most steps that one rollout can take, if every seat learns."""
        if not self.settings.knows("num_envs"):
            return 0
        keys = "num_envs", "hyperparameters.n_steps", "rules.num_players"
        factors = map(self.settings.values.get, keys)
        return math.prod(factor for factor in factors if isinstance(factor, int))

    @property
    def score(self) -> float | None:
        """The normalized score: the last value of `curve` divided by the best possible value.

        It is `None` if the best possible value is not a known, positive number.
        """
        best = _possible(self.measure, self.optimum)[1]
        return self.curve[-1] / best if 0 < best < math.inf else None


Seeds = Experiment[ReportedRun]
"""The runs of one algorithm on one task."""


class MissingRun(StoredResult):
    task: str
    algorithm: str
    seed: int


class RunsFile(StoredResult):
    """The contents of `runs.json`, which a report writes so that later reports can use its runs."""

    warnings: Sentences = []
    missing: list[MissingRun] = []
    """The runs that were planned and have no results."""
    runs: list[ReportedRun]


def as_runs_json(
    runs: Iterable[Mapping[str, object]],
    warnings: Sequence[str] = (),
    missing: Iterable[RunName] = (),
) -> str:
    """Write `runs.json`, with one run on each line."""
    head = {"format": FORMAT, "warnings": warnings, "missing": [run._asdict() for run in missing]}
    lines = ",\n".join(json.dumps(run, separators=(",", ":")) for run in runs)
    return f'{json.dumps(head).removesuffix("}")}, "runs": [\n{lines}\n]}}\n'
