"""A finished run, as a report knows it and `runs.json` stores it."""

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from dicegym.common.errors import InputError
from dicegym.common.schema import keyed
from .configs import Config, settings_of

_ROUNDING = 1e-3  # A solver's exploitability of a perfect agent may be just below 0.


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
    optimum: float | None = None
    """The most that `curve` can be."""
    exploitability: float | None = None
    illegal_rate: float | None = None
    config: Config | None = None
    """Runs that were made elsewhere have none."""
    published: str | None = None
    """The built-in suite whose published results it belongs to."""

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, data: Any) -> Any:
        return keyed(data)

    @model_validator(mode="after")
    def _possible(self) -> "Run":
        for clock in (self.steps, self.seconds or self.steps):
            if len(clock) != len(self.curve) or clock != sorted(clock):
                raise InputError("its evaluations must be in the order of steps and seconds")
        shares = [
            ("an exploitability", self.exploitability),
            ("an illegal rate", self.illegal_rate),
        ]
        if self.measure.startswith("win share"):
            shares += [("a win share", share) for share in (max(self.curve), min(self.curve))]
        for name, share in shares:
            if share is not None and not -_ROUNDING <= share <= 1 + _ROUNDING:
                raise InputError(f"{name} lies between 0 and 1, and {share:g} does not")
        return self

    @cached_property
    def settings(self) -> Config:
        return settings_of(self.config) if self.config else {}

    @property
    def possible(self) -> tuple[float, float]:
        """The bounds of `curve`."""
        if self.measure.startswith("win share"):
            return 0.0, 1.0
        return -np.inf, np.inf if self.optimum is None else self.optimum

    @property
    def score(self) -> float | None:
        """The end of `curve`, where 1 is the optimum or winning every game, if it has a scale."""
        best = self.possible[1]
        return self.curve[-1] / best if 0 < best < np.inf else None
