"""Env ids and their entry points. Importing dicegym registers them."""

from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo

if TYPE_CHECKING:
    from dicegym.envs.adapters.gymnasium_env import DiceGymEnv
    from dicegym.envs.adapters.gymnasium_vector import DiceVectorEnv

GYMNASIUM_IDS: dict[str, dict[str, Any]] = {
    "dicegym/Qwixx-v0": {"game": "qwixx"},
    "dicegym/QwixxSolo-v0": {"game": "qwixx", "num_players": 1},
    "dicegym/Snowman-v0": {"game": "snowman"},
}
PETTINGZOO_IDS = {"dicegym/qwixx-v0": "qwixx_v0", "dicegym/snowman-v0": "snowman_v0"}
_OWN_KWARGS = ("opponents", "skip_forced")


def make_env(
    game: str, opponents: Any = "heuristic", skip_forced: bool = True, **kwargs: Any
) -> "DiceGymEnv":
    from dicegym.agents.loading import load_opponents
    from dicegym.envs.adapters.gymnasium_env import DiceGymEnv
    from dicegym.envs.core.config import EnvConfig

    env_config = EnvConfig.from_kwargs(game, kwargs, _OWN_KWARGS)
    return DiceGymEnv(env_config, load_opponents(opponents, env_config.game), skip_forced)


def make_vector_env(
    game: str,
    num_envs: int = 1,
    opponents: Any = "heuristic",
    skip_forced: bool = True,
    autoreset_mode: Any = gymnasium.vector.AutoresetMode.NEXT_STEP,
    **kwargs: Any,
) -> "DiceVectorEnv":
    from dicegym.agents.loading import load_opponents
    from dicegym.envs.adapters.gymnasium_vector import DiceVectorEnv
    from dicegym.envs.core.config import EnvConfig

    env_config = EnvConfig.from_kwargs(game, kwargs, (*_OWN_KWARGS, "autoreset_mode"))
    seated = load_opponents(opponents, env_config.game)
    return DiceVectorEnv(env_config, num_envs, seated, skip_forced, autoreset_mode)


def register() -> None:
    for env_id, kwargs in GYMNASIUM_IDS.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point=f"{__name__}:make_env",
                vector_entry_point=f"{__name__}:make_vector_env",
                kwargs=kwargs,
            )
    if hasattr(pettingzoo, "register"):  # From PettingZoo 1.27.
        for env_id, module in PETTINGZOO_IDS.items():
            if env_id not in pettingzoo.aec_registry:
                pettingzoo.register("aec", env_id, f"dicegym.envs.{module}:env")
                pettingzoo.register("parallel", env_id, f"dicegym.envs.{module}:parallel_env")
