"""Qwixx and Snowman Dice as reinforcement-learning environments."""

from typing import TYPE_CHECKING

from dicegym.common.errors import InputError
from dicegym.common.imports import lazy_names
from dicegym.common.notices import ResultWarning
from . import envs, games, train  # noqa: F401 (Importing `games` registers them.)

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "ResultWarning",
    "TextAgent",
    "afterstates",
    "benchmark",
    "envs",
    "grade",
    "load_agent",
    "make_batch",
    "match",
    "random_sheet",
    "read_record",
    "report",
    "save_agent",
    "solve",
    "to_sb3",
    "tournament",
    "train",
    "transitions",
    "tune",
]

if TYPE_CHECKING:
    from dicegym.agents.loading import load_agent
    from dicegym.agents.text_agent import TextAgent
    from dicegym.arena.grade import grade
    from dicegym.arena.match import match
    from dicegym.arena.records import read_record
    from dicegym.arena.reporting.report import report
    from dicegym.arena.tournament import tournament
    from dicegym.envs.adapters.batch import make_batch
    from dicegym.envs.qwixx.afterstates import afterstates
    from dicegym.envs.qwixx.shuffling import random_sheet
    from dicegym.envs.snowman.transitions import transitions
    from dicegym.solvers.solve import solve
    from dicegym.train.agent_files import save_agent
    from dicegym.train.experiments.benchmark import benchmark
    from dicegym.train.experiments.tuning import tune
    from dicegym.train.sb3.vec_env import to_sb3
else:  # Loaded on first use, so that importing dicegym costs neither Numba nor torch.
    _HOMES = {
        "TextAgent": "agents.text_agent",
        "afterstates": "envs.qwixx.afterstates",
        "benchmark": "train",
        "grade": "arena.grade",
        "load_agent": "agents.loading",
        "make_batch": "envs.adapters.batch",
        "match": "arena.match",
        "random_sheet": "envs.qwixx.shuffling",
        "read_record": "arena.records",
        "report": "arena.reporting.report",
        "save_agent": "train",
        "solve": "solvers.solve",
        "to_sb3": "train",
        "tournament": "arena.tournament",
        "transitions": "envs.snowman.transitions",
        "tune": "train",
    }
    __getattr__ = lazy_names(__name__, _HOMES)
    if not train.__all__:  # Its extra is not installed.
        __all__ = [name for name in __all__ if _HOMES.get(name) != "train"]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
