"""What the seeds of one algorithm on one task measured at their ends."""

from typing import NamedTuple

import numpy as np

from .aggregates import Estimate, over_seeds
from .run import Run


class Final(NamedTuple):
    measure: str
    """Its name in a table."""
    column: str
    """Its name in a DataFrame."""
    possible: tuple[float, float]
    values: dict[int, float]
    """By seed, for those that have it."""

    @property
    def estimate(self) -> Estimate:
        return over_seeds(np.array(list(self.values.values())), self.possible)


def finals(seeds: list[Run]) -> list[Final]:
    """The task's own measure comes first."""
    ends = {run.seed: run.curve[-1] for run in seeds}
    found = [Final(seeds[0].measure, "value", seeds[0].possible, ends)]
    if graded := {run.seed: run.exploitability for run in seeds if run.exploitability is not None}:
        found.append(Final("exploitability", "exploitability", (0, 1), graded))
    if rates := {run.seed: run.illegal_rate for run in seeds if run.illegal_rate is not None}:
        found.append(Final("illegal rate", "illegal_rate", (0, 1), rates))
    extras: dict[str, Final] = {}
    for run in seeds:
        for name, extra in (run.extra or {}).items():
            new = Final(f"{name}: {extra.measure}", f"{name}/{extra.column}", extra.possible, {})
            extras.setdefault(new.measure, new).values[run.seed] = extra.last
    return [*found, *extras.values()]
