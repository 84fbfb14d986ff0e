"""Env ids and their entry points. A stored `EnvSpec` names this module."""

from typing import Any

import gymnasium
import pettingzoo

from dicegym.envs.core.registry import GAMES, GameSpec


def _single_agent_args(game: str, opponents: Any, kwargs: dict[str, Any], *also: str) -> Any:
    from dicegym.agents.loading import load_opponents
    from dicegym.envs.core.config import EnvConfig

    config = EnvConfig.from_kwargs(game, kwargs, "opponents", "skip_forced", *also)
    opponents = config.game.spec.default_opponent if opponents is None else opponents
    return config, load_opponents(opponents, config.game, config.game.num_players - 1)


def make_env(game: str, opponents: Any = None, skip_forced: bool = True, **kwargs: Any) -> Any:
    from dicegym.envs.adapters.gymnasium_env import DiceGymEnv

    config, agents = _single_agent_args(game, opponents, kwargs)
    return DiceGymEnv(config, agents, skip_forced)


def make_vector_env(
    game: str,
    num_envs: int = 1,
    opponents: Any = None,
    skip_forced: bool = True,
    autoreset_mode: Any = gymnasium.vector.AutoresetMode.NEXT_STEP,
    **kwargs: Any,
) -> Any:
    from dicegym.envs.adapters.gymnasium_vector import DiceVectorEnv

    config, agents = _single_agent_args(game, opponents, kwargs, "autoreset_mode")
    return DiceVectorEnv(config, num_envs, agents, skip_forced, autoreset_mode)


def pettingzoo_id(spec: GameSpec) -> str:
    return f"dicegym/{spec.name}-v{spec.version}"


def register(*specs: GameSpec) -> None:
    """Make games known to every layer, to Gymnasium and to PettingZoo."""
    for spec in specs:
        GAMES[spec.id] = spec
        for env_id in [each for each in spec.gymnasium_ids if each not in gymnasium.registry]:
            gymnasium.register(
                env_id,
                entry_point=f"{__name__}:make_env",
                vector_entry_point=f"{__name__}:make_vector_env",
                kwargs={"game": spec.id, **spec.gymnasium_ids[env_id]},
            )
        # PettingZoo has a registry from 1.27.
        if hasattr(pettingzoo, "register") and pettingzoo_id(spec) not in pettingzoo.aec_registry:
            pettingzoo.register("aec", pettingzoo_id(spec), f"{spec.module}:env")
            pettingzoo.register("parallel", pettingzoo_id(spec), f"{spec.module}:parallel_env")
