"""Qwixx as a PettingZoo env. See docs/games/qwixx.md and docs/guides/envs.md."""

from typing import Unpack

from .adapters.pettingzoo_envs import DiceAECEnv, DiceParallelEnv, OrderEnforcing, show_kwargs
from .core.config import EnvConfig
from .kwargs import QwixxKwargs

__all__ = ["env", "parallel_env", "raw_env"]


def env(*, num_players: int = 2, **kwargs: Unpack[QwixxKwargs]) -> OrderEnforcing:
    """Make the AEC env of Qwixx, with PettingZoo's checks of the order of calls.

    Args:
        num_players: 1 to 5.
        sheet: `"classic"`, `"mixx-a"`, `"mixx-b"`, `"shuffled"`, or four strings of eleven cells.
        marks_to_lock: How many crosses a row needs before its last cell may be crossed.
        locks_to_end: The number of closed rows that ends the game.
        penalties_to_end: The number of penalties of one player that ends the game.
        penalty_points: The cost of a penalty.
        row_points: A row's score for 0 to 12 crosses.
        variant: `"classic"`, `"mixx-a"`, `"mixx-b"`, `"connected"`, `"bonus-a"`, `"bonus-b"`,
            `"sprint"`, `"marathon"`, `"sudden-death"`, `"flat"` or `"shuffled"`.
        observe_rules: Whether the observation also holds the sheet and the numeric rules.
        reward: `"win"`, `"score"` or `"margin"`. Solitaire has `"score"` only.
        illegal: `"warn"` plays a forbidden action as a pass; `"raise"` raises an error.
        mask_in: `"both"` puts the mask in observation and info; `"info"` in the info alone.
        features: `"full"`, or `"raw"` for an observation without the derived fields.
        render_mode: `None`, `"ansi"`, `"rgb_array"` or `"human"`.

    Returns:
        The env. Call `reset` before the first step.

    Raises:
        InputError: A keyword is unknown, or its value is out of range.
    """
    return OrderEnforcing(raw_env(num_players=num_players, **kwargs))


def raw_env(*, num_players: int = 2, **kwargs: Unpack[QwixxKwargs]) -> DiceAECEnv:
    """Make the AEC env of Qwixx, unwrapped.

    Args:
        num_players: The number of players, 1 to 5.
        **kwargs: The other keywords of `env`.

    Returns:
        The env. Call `reset` before the first step.
    """
    return DiceAECEnv(EnvConfig.from_kwargs("qwixx_v0", {"num_players": num_players, **kwargs}))


def parallel_env(*, num_players: int = 2, **kwargs: Unpack[QwixxKwargs]) -> DiceParallelEnv:
    """Make the Parallel env of Qwixx, in which all players act at every step.

    Args:
        num_players: The number of players, 1 to 5.
        **kwargs: The other keywords of `env`.

    Returns:
        The env. Call `reset` before the first step.
    """
    return DiceParallelEnv(
        EnvConfig.from_kwargs("qwixx_v0", {"num_players": num_players, **kwargs})
    )


show_kwargs("qwixx_v0", env, raw_env, parallel_env)
