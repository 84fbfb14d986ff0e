"""Training with Stable-Baselines3. Needs the `[train]` extra."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dicegym.train.runs.runner import run
    from dicegym.train.sb3.policies import NetworkPolicy
    from dicegym.train.sb3.self_play import SelfPlay
    from dicegym.train.sb3.vec_env import to_sb3

__all__ = ["NetworkPolicy", "SelfPlay", "run", "to_sb3"]

_HOMES = {
    "NetworkPolicy": ".sb3.policies",
    "SelfPlay": ".sb3.self_play",
    "run": ".runs.runner",
    "to_sb3": ".sb3.vec_env",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dicegym.common.imports import require

    require("train", "torch", "stable_baselines3", "sb3_contrib", "filelock")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
