"""Qwixx as a PettingZoo env. See docs/qwixx.md and docs/interfaces.md."""

from typing import Any

from dicegym.envs.adapters.pettingzoo_envs import DiceAECEnv, DiceParallelEnv, OrderEnforcing
from dicegym.envs.core.config import EnvConfig

__all__ = ["env", "parallel_env", "raw_env"]


def env(**kwargs: Any) -> OrderEnforcing:
    """The AEC env, with PettingZoo's checks of the order of calls."""
    return OrderEnforcing(raw_env(**kwargs))


def raw_env(**kwargs: Any) -> DiceAECEnv:
    """The AEC env, unwrapped."""
    return DiceAECEnv(EnvConfig.from_kwargs("qwixx_v0", kwargs))


def parallel_env(**kwargs: Any) -> DiceParallelEnv:
    """The Parallel env."""
    return DiceParallelEnv(EnvConfig.from_kwargs("qwixx_v0", kwargs))
