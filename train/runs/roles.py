"""What each key of a config belongs to. All code that compares or searches configs asks here."""

from enum import Enum, auto


class Role(Enum):
    """Every field of `Config` has one role, or else is a section whose fields each have one."""

    TASK = auto()
    """What is played and scored. Runs that differ in it are never ranked together, and `tune`
    cannot search it."""
    BUDGET = auto()
    """What a learner is given to spend. Runs that differ in it are never ranked together."""
    SETUP = auto()
    """How the task is presented or sampled. One's own algorithms may differ in it, but a
    published task fixes it."""
    LEARNER = auto()
    """The algorithm and its settings. Only the seeds of one experiment must agree in it."""
    LOGGING = auto()
    """What else is measured. The seeds of one experiment must agree in it."""
    MACHINE = auto()
    """Where and how it is computed. It may differ between seeds, and when a run is resumed."""
    IDENTITY = auto()
    """What tells one run of an experiment from another. A suite sets it for each run."""


class Trait(Enum):
    """What else a field of `Config` may say of itself."""

    SB3_ONLY = auto()
    """An algorithm that is a function is not told it."""
    FILLED_IN = auto()
    """`None` stands for a default that depends on the env or the algorithm: see `complete`."""


OF_RANKED_RUNS = frozenset({Role.TASK, Role.BUDGET})
"""Algorithms are ranked against each other only if they agree in these."""
OF_A_PUBLISHED_TASK = OF_RANKED_RUNS | {Role.SETUP}
"""An algorithm is ranked against published runs only if it agrees with them in these."""
OF_AN_EXPERIMENT = OF_A_PUBLISHED_TASK | {Role.LEARNER, Role.LOGGING}
"""Runs are pooled as seeds only if they agree in these."""
OF_A_RUN = OF_AN_EXPERIMENT | {Role.IDENTITY}
"""A run is resumed only if these are as they were."""
