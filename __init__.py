"""Qwixx and Snowman Dice as reinforcement-learning environments."""

import importlib
from typing import TYPE_CHECKING, Any

from . import games as games

if TYPE_CHECKING:
    from dicegym import envs, train
    from dicegym.agents.loading import load_agent
    from dicegym.arena.grade import grade
    from dicegym.arena.match import match
    from dicegym.arena.records import read_record
    from dicegym.arena.tournament import tournament
    from dicegym.envs.adapters.batch import make_batch
    from dicegym.envs.qwixx.afterstates import afterstates
    from dicegym.envs.snowman.transitions import transitions
    from dicegym.solvers.solve import solve
    from dicegym.train.sb3.vec_env import to_sb3

__version__ = "0.1.0"
__all__ = [
    "afterstates",
    "envs",
    "grade",
    "load_agent",
    "make_batch",
    "match",
    "read_record",
    "solve",
    "to_sb3",
    "tournament",
    "train",
    "transitions",
]

# Loaded on first use, so that importing dicegym costs neither Numba nor torch.
_HOMES = {
    "afterstates": ".envs.qwixx.afterstates",
    "grade": ".arena.grade",
    "solve": ".solvers.solve",
    "transitions": ".envs.snowman.transitions",
    "load_agent": ".agents.loading",
    "make_batch": ".envs.adapters.batch",
    "match": ".arena.match",
    "read_record": ".arena.records",
    "to_sb3": ".train",
    "tournament": ".arena.tournament",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
    if name in __all__:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
