"""Snowman Dice as a PettingZoo env. See docs/snowman.md and docs/interfaces.md."""

from typing import Any

from dicegym.envs.adapters.pettingzoo_envs import AEC, OrderEnforcing, Parallel
from dicegym.envs.core.config import Setup

__all__ = ["env", "parallel_env", "raw_env"]


def env(**keywords: Any) -> OrderEnforcing:
    """The AEC env, with PettingZoo's checks of the order of calls."""
    return OrderEnforcing(raw_env(**keywords))


def raw_env(**keywords: Any) -> AEC:
    """The AEC env, unwrapped."""
    return AEC(Setup.read("snowman", keywords))


def parallel_env(**keywords: Any) -> Parallel:
    """The Parallel env."""
    return Parallel(Setup.read("snowman", keywords))
