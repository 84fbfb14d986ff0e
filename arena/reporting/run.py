"""A finished run, as a report knows it and `runs.json` stores it."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from dicegym.common.errors import InputError
from dicegym.common.schema import keyed
from .configs import Config, settings_of

_ROUNDING = 1e-3  # A solver's exploitability of a perfect agent may be just below 0.


class Series(BaseModel):
    """A column of metrics.csv, at the steps where it has a cell."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    steps: list[float] = Field(min_length=1)
    values: list[float | None]
    """`None` stands for NaN and infinity, which JSON lacks."""

    @model_validator(mode="after")
    def _in_order(self) -> "Series":
        if len(self.steps) != len(self.values) or self.steps != sorted(self.steps):
            raise InputError("it needs a value for each of its steps, in their order")
        return self

    @property
    def last(self) -> float:
        return np.nan if self.values[-1] is None else self.values[-1]


class Extra(Series):
    """One of `evaluation.extra`."""

    column: Literal["win_share", "expected_score", "mean_score"]
    measure: str
    optimum: float | None = None

    @property
    def possible(self) -> tuple[float, float]:
        return _bounds(self.measure, self.optimum)


class Sweep(BaseModel):
    """The algorithm that an arm of a sweep was made from, and with which values."""

    algorithm: str
    values: dict[str, Any] = Field(min_length=1)


def _bounds(measure: str, optimum: float | None) -> tuple[float, float]:
    if measure.startswith("win share"):
        return 0.0, 1.0
    return -np.inf, np.inf if optimum is None else optimum


class Run(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, extra="forbid", str_strip_whitespace=True
    )

    task: str
    algorithm: str
    seed: int = Field(ge=0)
    measure: Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]
    """What `curve` holds."""
    steps: list[float] = Field(min_length=1)
    curve: list[float]
    seconds: list[float] | None = None
    games: list[float] | None = None
    """How many had been played to their end in training."""
    optimum: float | None = None
    """The most that `curve` can be."""
    exploitability: float | None = None
    exploitability_curve: Series | None = None
    illegal_rate: float | None = None
    metrics: dict[str, Series] | None = None
    """Those that the algorithm itself reported."""
    extra: dict[str, Extra] | None = None
    sweep: Sweep | None = None
    config: Config | None = None
    """Runs that were made elsewhere have none."""
    digests: dict[str, str] | None = None
    """Of the agent files and the modules that its config names."""
    published: str | None = None
    """The built-in suite whose published results it belongs to."""

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, data: Any) -> Any:
        return keyed(data)

    @model_validator(mode="after")
    def _possible(self) -> "Run":
        for clock in (self.steps, self.seconds or self.steps, self.games or self.steps):
            if len(clock) != len(self.curve) or clock != sorted(clock):
                raise InputError("its evaluations must be in the order of steps, games and seconds")
        shares = [
            ("an exploitability", self.exploitability),
            ("an illegal rate", self.illegal_rate),
        ]
        if self.exploitability_curve:
            shares += [("an exploitability", each) for each in self.exploitability_curve.values]
        if self.measure.startswith("win share"):
            shares += [("a win share", share) for share in (max(self.curve), min(self.curve))]
        for name, extra in (self.extra or {}).items():
            if extra.column == "win_share":
                shares += [(f"the win share of {name}", share) for share in extra.values]
        for name, share in shares:
            if share is not None and not -_ROUNDING <= share <= 1 + _ROUNDING:
                raise InputError(f"{name} lies between 0 and 1, and {share:g} does not")
        return self

    @cached_property
    def settings(self) -> Config:
        return settings_of(self.config) if self.config else {}

    @property
    def rollout(self) -> float:
        """The most steps that one rollout takes, as far as its config tells."""
        settings = self.settings
        hyperparameters, rules = (keyed(settings.get(key)) for key in ("hyperparameters", "rules"))
        seats = rules.get("num_players", 1) if settings.get("algorithm") in ("ippo", "mmd") else 1
        factors = settings.get("num_envs", 0), hyperparameters.get("n_steps", 1), seats
        return math.prod(factor for factor in factors if isinstance(factor, int))

    @property
    def possible(self) -> tuple[float, float]:
        """The bounds of `curve`."""
        return _bounds(self.measure, self.optimum)

    @property
    def score(self) -> float | None:
        """The end of `curve`, where 1 is the optimum or winning every game, if it has a scale."""
        best = self.possible[1]
        return self.curve[-1] / best if 0 < best < np.inf else None
