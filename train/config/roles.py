"""The role of each config key. The roles decide how configs are compared and what can be tuned."""

from enum import Enum, auto


class Role(Enum):
    """Every field of `Config` has one role, or else is a section whose fields each have one."""

    TASK = auto()
    """Defines what is played and scored. Runs that differ in such a key are never ranked together,
    and `tune` cannot search the key."""
    BUDGET = auto()
    """Defines what a learner may spend. Runs that differ in such a key are never ranked
    together."""
    SETUP = auto()
    """Defines how the task is presented to the learner, such as its reward shaping.

    Algorithms that a user compares may differ in such a key. In a published suite, the task fixes
    it.
    """
    LEARNER = auto()
    """The algorithm and its settings. The seeds of one experiment must agree in such a key."""
    LOGGING = auto()
    """Selects further measurements. The seeds of one experiment must agree in such a key."""
    MACHINE = auto()
    """Says where and how the run is computed. Such a key may differ between seeds, and may change
    when a run is resumed."""
    IDENTITY = auto()
    """Tells one run of an experiment from another. A suite sets such keys for each run."""
    DEFAULTS = auto()
    """Selects the defaults of other keys. Runs are compared by those other keys instead."""


class Trait(Enum):
    """A further annotation that a field of `Config` may have."""

    SB3_ONLY = auto()
    """The key has no effect if the algorithm is a function."""


OF_RANKED_RUNS = frozenset({Role.TASK, Role.BUDGET})
"""Algorithms are ranked against each other only if they agree in keys with these roles."""
OF_A_PUBLISHED_TASK = OF_RANKED_RUNS | {Role.SETUP}
"""An algorithm is ranked against published runs only if it agrees with them in these roles."""
OF_AN_EXPERIMENT = OF_A_PUBLISHED_TASK | {Role.LEARNER, Role.LOGGING}
"""Runs are pooled as the seeds of one experiment only if they agree in these roles."""
OF_A_RUN = OF_AN_EXPERIMENT | {Role.IDENTITY}
"""A run is resumed only if its keys with these roles have not changed."""
