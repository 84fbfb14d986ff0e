"""Snowman Dice as a PettingZoo env. See docs/games/snowman.md and docs/guides/envs.md."""

from typing import Unpack

from .adapters.pettingzoo_envs import DiceAECEnv, DiceParallelEnv, OrderEnforcing, show_kwargs
from .core.config import EnvConfig
from .kwargs import SnowmanKwargs

__all__ = ["env", "parallel_env", "raw_env"]


def env(*, num_players: int = 2, **kwargs: Unpack[SnowmanKwargs]) -> OrderEnforcing:
    """Make the AEC env of Snowman Dice, with PettingZoo's checks of the order of calls.

    Args:
        num_players: 2 to 4.
        distance: How far a snowman must be pushed to reach the North Pole.
        points_to_win: The number of points that wins the game.
        max_cycles: The number of ticks (steps) after which the game is truncated.
        topple: For each of the three speeds, the probability that a push ruins the snowman.
        fumble: The probability that stacking a second or third die ruins the snowman.
        hit_standing: The probability that a snowball hits a snowman that stands.
        hit_moving: The probability that a snowball hits a snowman that is being pushed.
        flick_off: The probability that a flicked die falls to the floor.
        throw_off: The probability that a reroll drops a die.
        fetch: The probability of getting a dropped die back in one tick.
        observe_rules: Add the rules above, except `max_cycles`, to the raw observation.
        reward: `"win"`, `"score"` or `"margin"`.
        illegal: `"warn"` plays a forbidden action as waiting; `"raise"` raises an error.
        mask_in: `"both"` puts the mask in observation and info; `"info"` in the info alone.
        features: `"full"`, or `"raw"` for an observation without the derived fields.
        render_mode: `None`, `"ansi"`, `"rgb_array"` or `"human"`.

    Returns:
        The env. Call `reset` before the first step.

    Raises:
        InputError: A keyword is unknown, or its value is out of range.
    """
    return OrderEnforcing(raw_env(num_players=num_players, **kwargs))


def raw_env(*, num_players: int = 2, **kwargs: Unpack[SnowmanKwargs]) -> DiceAECEnv:
    """Make the AEC env of Snowman Dice, unwrapped.

    Args:
        num_players: The number of players, 2 to 4.
        **kwargs: The other keywords of `env`.

    Returns:
        The env. Call `reset` before the first step.
    """
    return DiceAECEnv(EnvConfig.from_kwargs("snowman_v0", {"num_players": num_players, **kwargs}))


def parallel_env(*, num_players: int = 2, **kwargs: Unpack[SnowmanKwargs]) -> DiceParallelEnv:
    """Make the Parallel env of Snowman Dice, in which all players act at every step.

    Args:
        num_players: The number of players, 2 to 4.
        **kwargs: The other keywords of `env`.

    Returns:
        The env. Call `reset` before the first step.
    """
    return DiceParallelEnv(
        EnvConfig.from_kwargs("snowman_v0", {"num_players": num_players, **kwargs})
    )


show_kwargs("snowman_v0", env, raw_env, parallel_env)
