"""Qwixx and Snowman Dice as reinforcement-learning environments."""

import importlib
from typing import TYPE_CHECKING, Any

from .registration import register as _register

if TYPE_CHECKING:
    from . import envs, train
    from .agents.loading import load_agent
    from .agents.qwixx.afterstates import afterstates
    from .agents.snowman.model import transitions
    from .arena.grade import grade, solve
    from .arena.match import match
    from .arena.records import read_record
    from .arena.tournament import tournament
    from .envs.batch import make_batch
    from .train.vec_env import to_sb3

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
    "afterstates": ".agents.qwixx.afterstates",
    "grade": ".arena.grade",
    "solve": ".arena.grade",
    "transitions": ".agents.snowman.model",
    "load_agent": ".agents.loading",
    "make_batch": ".envs.batch",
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


_register()
