"""Training with Stable-Baselines3. Needs the `[train]` extra."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .policies import NetworkPolicy
    from .runner import run
    from .self_play import SelfPlay
    from .vec_env import to_sb3

__all__ = ["NetworkPolicy", "SelfPlay", "run", "to_sb3"]

_HOMES = {
    "NetworkPolicy": ".policies",
    "SelfPlay": ".self_play",
    "run": ".runner",
    "to_sb3": ".vec_env",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ..envs.checks import require

    require("train", "torch", "stable_baselines3", "sb3_contrib", "filelock")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
