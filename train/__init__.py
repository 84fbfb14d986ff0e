"""Training with Stable-Baselines3. Needs the `[train]` extra."""

from typing import TYPE_CHECKING

from dicegym.common.imports import are_installed, lazy_names

__all__ = ["IPPO", "MMD", "NetworkPolicy", "SelfPlay", "run", "to_sb3"]

if TYPE_CHECKING:
    from dicegym.train.runs.runner import run
    from dicegym.train.sb3.ippo import IPPO
    from dicegym.train.sb3.mmd import MMD
    from dicegym.train.sb3.policies import NetworkPolicy
    from dicegym.train.sb3.self_play import SelfPlay
    from dicegym.train.sb3.vec_env import to_sb3
else:
    _HOMES = {
        "IPPO": "sb3.ippo",
        "MMD": "sb3.mmd",
        "NetworkPolicy": "sb3.policies",
        "SelfPlay": "sb3.self_play",
        "run": "runs.runner",
        "to_sb3": "sb3.vec_env",
        # `dicegym` offers these, and loads them through here for the check of the extra.
        "benchmark": "experiments.benchmark",
        "save_agent": "agent_files",
        "tune": "experiments.tuning",
    }
    _NEEDS = ("torch", "sb3_contrib", "filelock")
    __getattr__ = lazy_names(__name__, _HOMES, "train", *_NEEDS)
    if not are_installed(*_NEEDS):  # `help` and `import *` load every name that is listed.
        __all__ = []


def __dir__() -> list[str]:
    return [*__all__]
